//! A terminal that hangs up, Ctrl-C and SIGTERM.

use serde_json::{Value, json};

use super::inspect::{assert_node_runs, error_of, manifests};
use crate::long::checks::cluster::Cluster;
use crate::long::checks::steps::{
    RECONFIGURE, RESTORE, bad_flag, edit_configuration, signal_at, take_snapshot, wrote,
};

const DATA_STARTS: [&str; 2] = ["phase-started", "\"data\""];

pub fn a_restore_survives_a_hangup(cluster: &Cluster) {
    let [node] = cluster.nodes();
    take_snapshot(node);
    node.kubectl("create configmap before-the-hangup");

    signal_at(node, RESTORE, &DATA_STARTS, "HUP").succeeds();

    assert_node_runs(node);
    assert_eq!(node.kubectl("get configmap before-the-hangup --ignore-not-found -o name"), "");
    node.assert_nothing_unfinished();
}

pub fn an_interrupted_restore_leaves_the_node_running(cluster: &Cluster) {
    let [node] = cluster.nodes();
    take_snapshot(node);
    node.kubectl("create configmap before-the-interrupt");

    let early = signal_at(node, RESTORE, &["phase-started", "\"stop\""], "INT");
    assert_node_runs(node);
    assert_interrupted_and_rolled_back(&error_of(early, 1));
    node.kubectl("get configmap before-the-interrupt");

    // Here the swap may have begun, and then the restore goes on to its end.
    let late = signal_at(node, RESTORE, &DATA_STARTS, "TERM");
    assert_node_runs(node);
    let left = node.kubectl("delete configmap before-the-interrupt --ignore-not-found -o name");
    assert_eq!(left.is_empty(), late.code == Some(0), "{late}");
    if late.code != Some(0) {
        assert_interrupted_and_rolled_back(&error_of(late, 1));
    }
    node.assert_nothing_unfinished();
}

pub fn a_reconfigure_rolls_back_after_a_hangup(cluster: &Cluster) {
    let error = signal_a_bad_reconfigure(cluster, "HUP");
    assert_eq!(error["outcome"], "rolled-back", "{error}");
    assert_eq!(error["cause"], "component-failed", "{error}");
}

pub fn an_interrupted_reconfigure_rolls_back(cluster: &Cluster) {
    // The step in hand gets time to finish, and so finds its own cause.
    let error = signal_a_bad_reconfigure(cluster, "TERM");
    assert_eq!(error["outcome"], "rolled-back", "{error}");
    assert_eq!(error["cause"], "component-failed", "{error}");
}

pub fn snapshots_leave_no_partial_files(cluster: &Cluster) {
    let [node] = cluster.nodes();
    node.sh("mkdir /root/archives; touch /root/archives/.notes");
    // A snapshot is over in milliseconds, so strace sends the signal at the file's first write.
    let signalled = |name: &str, signal: &str| {
        node.run(&format!(
            "strace -f -o /root/trace -P /root/archives/.{name}.kubestrap-partial \
             -e trace=write -e inject=write:signal={signal}:when=1 \
             kubestrap etcd snapshot /root/archives/{name}"
        ))
    };
    let hidden = || node.sh(r"ls -A /root/archives | grep '^\.' | LC_ALL=C sort");

    let terminated = signalled("first.tar", "TERM");
    assert!(node.read("/root/trace").contains("SIGTERM"), "{terminated}");
    assert_eq!(hidden(), ".notes", "{terminated}");
    assert_eq!(node.exists("/root/archives/first.tar"), terminated.code == Some(0));

    let killed = signalled("second.tar", "KILL");
    assert_eq!(hidden(), ".notes\n.second.tar.kubestrap-partial", "{killed}");
    node.sh("kubestrap etcd snapshot /root/archives/third.tar");
    assert_eq!(hidden(), ".notes");
}

/// Returns the error, once the node is seen to be as it was.
fn signal_a_bad_reconfigure(cluster: &Cluster, signal: &str) -> Value {
    let [node] = cluster.nodes();
    let before = manifests(node);
    edit_configuration(node, json!({"apiServer": bad_flag()}));
    let outcome = signal_at(node, RECONFIGURE, &[&wrote("kube-apiserver")], signal);

    assert_eq!(manifests(node), before, "{outcome}");
    assert_node_runs(node);
    node.assert_lease_is_free();
    node.assert_nothing_unfinished();
    error_of(outcome, 1)
}

#[track_caller]
fn assert_interrupted_and_rolled_back(error: &Value) {
    assert_eq!(error["cause"], "interrupted", "{error}");
    assert_eq!(error["outcome"], "rolled-back", "{error}");
    assert!(error["nextStep"].is_string(), "{error}");
}
