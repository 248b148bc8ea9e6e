//! Set-up steps that several checks take.

use serde_json::{Value, json};

use crate::harness::Host;
use crate::harness::outcome::Outcome;

pub const RECONFIGURE: &str = "kubestrap reconfigure --config /root/new.yaml --yes";
pub const RESET: &str = "kubestrap reset --force";
pub const RESTORE: &str = "kubestrap etcd restore /root/a.tar --yes";
pub const MANIFESTS: &str = "/etc/kubernetes/manifests";
/// Nothing listens there, so whatever goes through this proxy fails.
pub const DEAD_PROXY: &str = "HTTPS_PROXY=http://127.0.0.1:9";

/// A component's settings with this one extra flag.
pub fn flag(name: &str, value: &str) -> Value {
    json!({"extraArgs": [{"name": name, "value": value}]})
}

pub fn bad_flag() -> Value {
    flag("no-such-flag", "1")
}

/// Writes the file for `RECONFIGURE`: the stored ClusterConfiguration with a merge patch.
pub fn edit_configuration(host: &Host, patch: Value) {
    let viewed = host.sh("kubestrap config view");
    let documents = viewed.split("\n---\n").map(|text| {
        let mut document: Value = serde_yaml::from_str(text).expect("YAML");
        if document["kind"] == "ClusterConfiguration" {
            json_patch::merge(&mut document, &patch);
        }
        serde_yaml::to_string(&document).expect("JSON is YAML")
    });
    host.write("/root/new.yaml", &documents.collect::<Vec<_>>().join("---\n"));
}

/// Takes the archive for `RESTORE`.
pub fn take_snapshot(host: &Host) {
    host.sh("kubestrap etcd snapshot /root/a.tar --yes");
}

pub fn stop_etcd(host: &Host) {
    host.sh("systemctl stop kubelet; pkill -KILL -x etcd");
    await_exit(host, "etcd");
}

pub fn await_exit(host: &Host, program: &str) {
    host.await_output(&format!("pgrep --count -x {program} || true"), "0");
}

/// The words of the line that says that this component's manifest was written.
pub fn wrote(component: &str) -> String {
    format!("wrote {MANIFESTS}/{component}.yaml")
}

/// Runs a command with JSON output, and signals it at the first line that has all these words.
#[track_caller]
pub fn signal_at(host: &Host, command: &str, words: &[&str], signal: &str) -> Outcome {
    let run = host.spawn_in_lockstep(&format!("{command} -o json -v 1"));
    run.run_until(has_all(words)).expect("the command gets that far");
    run.job.signal(signal);
    run.finish()
}

#[track_caller]
pub fn kill_at(host: &Host, command: &str, words: &[&str]) {
    assert_ne!(signal_at(host, command, words, "KILL").code, Some(0));
}

/// Runs a command with JSON output, and holds it at such a line while `meanwhile` runs.
#[track_caller]
pub fn hold_at(host: &Host, command: &str, words: &[&str], meanwhile: impl FnOnce()) -> Outcome {
    let run = host.spawn_in_lockstep(&format!("{command} -o json -v 1"));
    run.run_until(has_all(words)).expect("the command gets that far");
    meanwhile();
    run.finish()
}

pub fn has_all(words: &[&str]) -> impl Fn(&str) -> bool {
    |line| words.iter().all(|word| line.contains(word))
}
