//! `upgrade`.

mod addons;
mod in_use;
mod kubeadm;
mod plan;
mod safety;

use crate::harness::Lab;

/// kubeadm spends its minutes waiting, which leaves room for two other clusters at a time.
#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn clusters_of_either_tool_are_planned_upgraded_and_rolled_back() {
    Lab::side_by_side(&[
        kubeadm::kubeadm_upgrades_ours_and_the_addons_list_survives,
        |lab| {
            kubeadm::we_upgrade_kubeadms_twice_and_find_no_edits(lab);
            plan::kubeadms_cluster_is_planned_offline_and_its_addons_keep_the_operators_changes(
                lab,
            );
        },
        |lab| {
            safety::a_failed_upgrade_rolls_back_and_the_next_keeps_edits_and_patches(lab);
            addons::a_missing_kube_proxy_stays_missing_and_the_operators_dns_is_untouched(lab);
        },
    ]);
}
