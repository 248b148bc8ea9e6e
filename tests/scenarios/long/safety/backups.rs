//! The directory of backups, which the operator may use too.

use super::inspect::{assert_node_runs, manifests};
use crate::harness::Host;
use crate::harness::Kubernetes::{V1_32, V1_33, V1_34};
use crate::long::checks::cluster::Cluster;
use crate::long::checks::steps::MANIFESTS;

const BACKUPS: &str = "/etc/kubernetes/tmp";

pub fn an_upgrade_without_space_leaves_nothing(cluster: &Cluster) {
    let [node] = cluster.nodes();
    node.sh(&format!("mount --mkdir -t tmpfs -o size=64m tmpfs {BACKUPS}"));

    node.run(&next_upgrade(node)).fails_with(2, BACKUPS);

    assert_eq!(node.sh(&format!("ls -A {BACKUPS}")), "");
    node.assert_nothing_unfinished();
    node.sh(&format!("umount {BACKUPS}"));
}

pub fn pruning_ignores_a_stray_file(cluster: &Cluster) {
    let [node] = cluster.nodes();
    let stray = format!("{BACKUPS}/kubestrap-backup-old.tgz");
    node.write(&stray, "mine");

    node.sh(&next_upgrade(node));

    assert_eq!(node.read(&stray), "mine");
}

pub fn pruning_spares_links_and_the_operators_directories(cluster: &Cluster) {
    let [node] = cluster.nodes();
    let files = ["/root/keep/file".to_owned(), format!("{BACKUPS}/kubestrap-backup-mine/file")];
    files.iter().for_each(|file| node.write(file, "mine"));
    // The second link has a name that kubestrap could have made.
    let links = ["offsite", "20010101T000000.000Z"];
    let links = links.map(|name| format!("{BACKUPS}/kubestrap-backup-{name}"));
    links.iter().for_each(|link| drop(node.sh(&format!("ln -s /root/keep {link}"))));

    let upgrade = node.run(&next_upgrade(node));

    for path in files.iter().chain(&links) {
        assert!(node.exists(path), "{path} is gone after {upgrade}");
    }
    upgrade.succeeds();
}

pub fn an_upgrade_is_undone_from_its_backup(cluster: &Cluster) {
    let [node] = cluster.nodes();
    node.kubectl("create configmap before-the-upgrade");
    let before = manifests(node);
    let upgrade = node.json(&next_upgrade(node));
    let backup = upgrade["backup"].as_str().unwrap_or_else(|| panic!("no backup in {upgrade}"));
    node.assert_control_plane_runs(V1_34);
    node.kubectl("delete configmap before-the-upgrade");
    node.kubectl("create configmap after-the-upgrade");

    node.sh(&format!("kubestrap etcd restore {backup} --yes"));

    assert_eq!(manifests(node), before);
    assert_node_runs(node);
    node.assert_control_plane_runs(V1_33);
    node.kubectl("get configmap before-the-upgrade");
    assert_eq!(node.kubectl("get configmap after-the-upgrade --ignore-not-found -o name"), "");
    let stored = node.sh("kubestrap config view");
    assert!(stored.contains(&format!("kubernetesVersion: {}", V1_33.version())), "{stored}");
    node.assert_nothing_unfinished();
    // The snapshot was taken while the upgrade held the Lease.
    node.assert_lease_is_free();
}

fn next_upgrade(node: &Host) -> String {
    let manifest = node.read(&format!("{MANIFESTS}/kube-apiserver.yaml"));
    let target = if manifest.contains(V1_32.version()) { V1_33 } else { V1_34 };
    format!("kubestrap upgrade apply {} --yes", target.version())
}
