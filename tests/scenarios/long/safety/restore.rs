//! `etcd restore` that is refused, fails or is killed.

use serde_json::Value;

use super::inspect::{
    assert_members_with_quorum, assert_node_runs, assert_refused, kept_directories, manifests,
};
use crate::long::checks::cluster::{Cluster, INIT};
use crate::long::checks::steps::{DEAD_PROXY, RESET, RESTORE, kill_at, stop_etcd, take_snapshot};

pub fn a_proxy_hides_no_living_member(cluster: &Cluster) {
    let [first, second, third] = cluster.nodes();
    take_snapshot(first);

    let restore = format!("{DEAD_PROXY} NO_PROXY={} {RESTORE}", first.address());
    assert_refused(first, &restore, &[second.name(), third.name()]);

    assert_members_with_quorum(&[first, second, third]);
}

pub fn a_failure_before_the_swap_leaves_the_node_running(cluster: &Cluster) {
    let [node] = cluster.nodes();
    take_snapshot(node);
    node.kubectl("create configmap after-the-snapshot");
    let before = manifests(node);
    // The backup of this node's files cannot be written.
    node.sh("mount --mkdir -t tmpfs -o ro tmpfs /etc/kubernetes/tmp");

    let failed = node.run(&format!("{RESTORE} -o json"));

    node.sh("umount /etc/kubernetes/tmp");
    assert!(matches!(failed.code, Some(1 | 2)), "{failed}");
    assert_node_runs(node);
    let result: Value = serde_json::from_str(&failed.stdout).expect("JSON");
    let outcome = result["error"]["outcome"].as_str();
    assert!(matches!(outcome, Some("unchanged" | "rolled-back")), "{failed}");
    assert_eq!(manifests(node), before);
    node.kubectl("delete configmap after-the-snapshot");
    node.assert_nothing_unfinished();
}

pub fn a_repeated_restore_names_the_real_old_data(cluster: &Cluster) {
    let [node] = cluster.nodes();
    take_snapshot(node);
    let earlier = kept_directories(node);
    node.interrupt_in(RESTORE, "files", false);
    let mut kept = kept_directories(node);
    kept.retain(|it| !earlier.contains(it));
    assert_eq!(kept.len(), 1, "{kept:?}");

    assert_eq!(node.json(RESTORE)["oldData"], kept[0]);

    assert!(kept_directories(node).contains(&kept[0]));
    assert_node_runs(node);
}

pub fn a_killed_restore_blocks_other_commands_until_abandoned(cluster: &Cluster) {
    let [node] = cluster.nodes();
    take_snapshot(node);
    node.kubectl("create configmap before-the-kill");
    let before = manifests(node);
    // Held here it cannot announce the phase `data`, so the old data is certain to be in place.
    kill_at(node, RESTORE, &["phase-finished", "\"stop\""]);

    for command in [INIT, &cluster.join, "kubestrap reconfigure --yes"] {
        let error = assert_refused(node, command, &["etcd restore", "kubestrap abandon"]);
        assert_eq!(error["code"], "node-in-use", "{command}: {error}");
    }

    assert_eq!(node.json("kubestrap abandon --yes")["abandoned"], "etcd restore");
    assert_node_runs(node);
    assert_eq!(manifests(node), before);
    node.kubectl("delete configmap before-the-kill");
    node.assert_nothing_unfinished();
    node.sh("kubestrap reconfigure --yes");
}

pub fn a_survivor_without_an_archive_is_restored_from_its_own_data(cluster: &Cluster) {
    let [first, second] = cluster.nodes();
    let restore = "kubestrap etcd restore /var/lib/etcd/ --yes";
    first.kubectl("create configmap survives");
    stop_etcd(second);
    second.sh(&format!("{RESET} --allow-quorum-loss"));
    assert_refused(first, restore, &["etcd still runs"]);
    first.run("kubestrap etcd restore /root --yes").fails_with(3, "neither a backup");

    stop_etcd(first);
    first.sh(restore);

    first.kubectl("delete configmap survives");
    assert_members_with_quorum(&[first]);
    second.sh("rm -r /var/lib/etcd.kept-*");
}
