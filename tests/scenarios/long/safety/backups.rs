//! The directory of backups, which the operator may use too.

use super::cluster::Cluster;
use super::steps::MANIFESTS;
use crate::harness::Host;
use crate::harness::Kubernetes::{V1_32, V1_33, V1_34};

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

fn next_upgrade(node: &Host) -> String {
    let manifest = node.read(&format!("{MANIFESTS}/kube-apiserver.yaml"));
    let target = if manifest.contains(V1_32.version()) { V1_33 } else { V1_34 };
    format!("kubestrap upgrade apply {} --yes", target.version())
}
