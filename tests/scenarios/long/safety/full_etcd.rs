//! etcd with its `NOSPACE` alarm on: it has a quorum, but takes no writes.

use serde_json::json;

use super::inspect::{assert_members_with_quorum, await_serving, error_of, running_flags};
use crate::harness::Host;
use crate::long::checks::cluster::{Cluster, QUOTA};
use crate::long::checks::steps::{RECONFIGURE, RESET, edit_configuration, flag};

const LARGER: u64 = 2 * QUOTA;

pub fn reset_removes_its_member_under_the_alarm(cluster: &Cluster) {
    let [first, second] = cluster.nodes();
    fill(first);

    second.sh(RESET);

    assert_members_with_quorum(&[first]);
}

pub fn node_remove_works_under_the_alarm(cluster: &Cluster) {
    let [first, second, third] = cluster.nodes();
    fill(first);

    first.sh(&format!("kubestrap node remove {} --yes --drain=false", third.name()));

    assert_members_with_quorum(&[first, second]);
}

pub fn the_quota_is_raised_on_one_member(cluster: &Cluster) {
    let [node] = cluster.nodes();
    fill(node);
    node.run("kubestrap etcd snapshot /root/full.tar").succeeds().warns(1, "NOSPACE");
    node.run("kubestrap token create").fails_with(1, "A full etcd");
    node.run("kubestrap restart kube-scheduler --yes").fails_with(2, "quota-backend-bytes");
    ask_for_more(node);

    node.sh(RECONFIGURE);

    assert_raised(node);
}

pub fn the_quota_is_raised_on_two_members(cluster: &Cluster) {
    let [first, second] = cluster.nodes();
    fill(first);
    ask_for_more(first);
    ask_for_more(second);

    let error = error_of(first.run(&format!("{RECONFIGURE} -o json")), 1);
    assert_eq!(error["outcome"], "half-done", "{error}");
    assert!(error.to_string().contains(second.name()), "{error}");
    second.sh(RECONFIGURE);
    first.sh(RECONFIGURE);

    assert_raised(first);
    assert_raised(second);
    assert_members_with_quorum(&[first, second]);
}

fn fill(host: &Host) {
    host.sh(r"head -c 1000000 /dev/zero | tr '\0' x >/root/large");
    let put = || host.try_etcdctl("--command-timeout 30s put large </root/large");
    assert!((0..200).any(|_| put().stderr.contains("database space exceeded")), "etcd is not full");
    assert!(host.etcdctl("alarm list").contains("NOSPACE"));
}

fn ask_for_more(host: &Host) {
    let larger = flag("quota-backend-bytes", &LARGER.to_string());
    edit_configuration(host, json!({"etcd": {"local": larger}}));
}

#[track_caller]
fn assert_raised(host: &Host) {
    assert_eq!(host.etcdctl("alarm list"), "");
    assert!(running_flags(host, "etcd").contains(&format!("--quota-backend-bytes={LARGER}")));
    await_serving(host);
    assert!(host.sh("kubestrap config view").contains(&LARGER.to_string()), "it is stored");
    host.assert_nothing_unfinished();
}
