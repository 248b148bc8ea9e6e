//! Data that was moved aside on a mount point, where it lies inside the data directory.

use super::inspect::kept_directories;
use crate::long::checks::cluster::{Cluster, INIT};
use crate::long::checks::steps::{RESET, RESTORE, stop_etcd, take_snapshot};

pub fn kept_data_blocks_no_init(cluster: &Cluster) {
    let [node] = cluster.nodes();
    stop_etcd(node);
    node.sh(RESET);
    let kept = kept_directories(node);
    assert!(matches!(&kept[..], [one] if one.starts_with("/var/lib/etcd/kept-")), "{kept:?}");

    node.sh(INIT);

    assert_eq!(kept_directories(node), kept);
}

pub fn reset_spares_what_a_restore_kept(cluster: &Cluster) {
    let [node] = cluster.nodes();
    take_snapshot(node);
    let old_data = node.json(RESTORE)["oldData"].clone();
    let kept = kept_directories(node);
    assert!(kept.iter().any(|it| old_data == **it), "{old_data} is not among {kept:?}");

    node.sh(RESET);

    assert_eq!(kept_directories(node), kept);
    assert!(!node.exists("/var/lib/etcd/member"));
}
