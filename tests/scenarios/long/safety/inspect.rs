//! Facts about a cluster, and about how a command ended.

use serde_json::Value;

use crate::harness::Host;
use crate::harness::outcome::Outcome;
use crate::long::checks::steps::MANIFESTS;

pub const LEASE: &str = "-n kube-system lease kubestrap-control-plane";

/// The `error` of a command that ran with `-o json` and must have exited with `code`.
#[track_caller]
pub fn error_of(outcome: Outcome, code: i32) -> Value {
    let outcome = outcome.exits(code);
    let result: Value = serde_json::from_str(&outcome.stdout)
        .unwrap_or_else(|_| panic!("no result document from {outcome}"));
    assert_eq!(result["ok"], false, "{outcome}");
    result["error"].clone()
}

/// The command must exit 2 with an error that has these words, and leave the node's files alone.
#[track_caller]
pub fn assert_refused(host: &Host, command: &str, words: &[&str]) -> Value {
    let before = host.node_files();
    let outcome = host.run(&format!("{command} -o json"));
    assert!(host.node_files() == before, "the node's files were changed by {outcome}");
    let error = error_of(outcome, 2);
    assert_eq!(error["outcome"], "unchanged", "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "no {word:?} in {error}");
    }
    error
}

/// Asks the first of `hosts`. A read that is not serializable needs a quorum, but no free space.
#[track_caller]
pub fn assert_members_with_quorum(hosts: &[&Host]) {
    let mut names: Vec<_> = hosts.iter().map(|host| host.name()).collect();
    names.sort_unstable();
    hosts[0].etcdctl("--command-timeout 20s get anything");
    assert_eq!(hosts[0].etcd_members(), names.join(" "));
}

/// Waits until this node's own API server takes a write.
#[track_caller]
pub fn await_serving(host: &Host) {
    let server = format!("--server https://{} --request-timeout 5s", host.endpoint());
    let write = "annotate namespace default --overwrite written=$RANDOM -o name";
    host.await_kubectl(&format!("{server} {write}"), "namespace/default");
}

#[track_caller]
pub fn assert_node_runs(host: &Host) {
    assert_eq!(host.run("systemctl is-active kubelet").stdout.trim(), "active", "the kubelet");
    assert_eq!(host.sh(&format!("ls {MANIFESTS} | wc -l")), "4", "manifests");
    await_serving(host);
}

pub fn manifests(host: &Host) -> String {
    host.sh(&format!("sha256sum {MANIFESTS}/*"))
}

#[track_caller]
pub fn running_flags(host: &Host, program: &str) -> String {
    host.sh(&format!(r"tr '\0' ' ' </proc/$(pidof {program})/cmdline"))
}

/// The directories with a database that was moved aside, beside the data directory or in it.
pub fn kept_directories(host: &Host) -> Vec<String> {
    let found = host.sh("find /var/lib/etcd* -path '*kept-*/member/snap/db' -size +0 | sort");
    found.lines().map(|path| path.trim_end_matches("/member/snap/db").to_owned()).collect()
}
