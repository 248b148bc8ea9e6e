//! `upgrade`, on clusters with one control plane.

mod addons;
mod safety;

use crate::harness::Lab;

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn clusters_are_planned_upgraded_and_rolled_back() {
    Lab::side_by_side(&[
        safety::a_failed_upgrade_rolls_back_and_the_next_keeps_edits_and_patches,
        addons::a_missing_kube_proxy_stays_missing_and_the_operators_dns_is_untouched,
    ]);
}
