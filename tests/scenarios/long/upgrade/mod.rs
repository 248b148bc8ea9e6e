//! `upgrade` beside kubeadm, and in a cluster that is in use.

mod in_use;
mod kubeadm;
mod plan;

use crate::harness::Lab;

/// kubeadm spends its minutes waiting, which leaves room for another cluster.
#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn clusters_of_either_tool_are_planned_and_upgraded() {
    Lab::side_by_side(&[kubeadm::kubeadm_upgrades_ours_and_the_addons_list_survives, |lab| {
        kubeadm::we_upgrade_kubeadms_twice_and_find_no_edits(lab);
        plan::kubeadms_cluster_is_planned_offline_and_its_addons_keep_the_operators_changes(lab);
    }]);
}
