//! Commands that are run on a bad day cost neither data nor quorum.

mod backups;
mod full_etcd;
mod inspect;
mod kept_data;
mod leaving;
mod record;
mod restarts;
mod restore;
mod rollback;
mod signals;

use super::checks::{Shape, checks, run};
use crate::harness::Kubernetes::{V1_32, V1_33};

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn reset_costs_neither_the_quorum_nor_the_last_copy() {
    run(&[
        checks!(
            Shape::of(2).with_spare(),
            leaving::a_node_that_is_cut_off_is_not_reset,
            leaving::a_member_with_an_edited_peer_url_is_removed,
            leaving::a_join_survives_a_reset_elsewhere,
        ),
        checks!(Shape::of(1).with_spare(), leaving::a_killed_reset_asks_etcd_again),
        checks!(
            Shape::of(1).with_spare().at(V1_32).built_from_phases(),
            record::init_refuses_another_version_after_single_phases,
            leaving::the_last_copy_survives_after_single_phases,
        ),
    ]);
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn restores_and_a_full_etcd_leave_a_way_out() {
    run(&[
        checks!(
            Shape::of(1),
            signals::snapshots_leave_no_partial_files,
            restore::a_failure_before_the_swap_leaves_the_node_running,
            signals::a_restore_survives_a_hangup,
            signals::an_interrupted_restore_leaves_the_node_running,
            restore::a_repeated_restore_names_the_real_old_data,
            restore::a_killed_restore_blocks_other_commands_until_abandoned,
        ),
        checks!(
            Shape::of(2),
            restore::a_survivor_without_an_archive_is_restored_from_its_own_data,
            full_etcd::the_quota_is_raised_on_two_members,
            full_etcd::reset_removes_its_member_under_the_alarm,
        ),
        checks!(
            Shape::of(1).with_etcd_on_a_mount(),
            kept_data::kept_data_blocks_no_init,
            kept_data::reset_spares_what_a_restore_kept,
        ),
    ]);
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn changes_to_one_node_lose_nothing() {
    run(&[
        checks!(
            Shape::of(1),
            signals::a_reconfigure_rolls_back_after_a_hangup,
            signals::an_interrupted_reconfigure_rolls_back,
            record::the_record_outlives_a_change_of_ca,
            record::a_record_that_does_not_fit_is_reported_and_kept,
            rollback::an_encryption_key_that_has_served_stays,
        ),
        checks!(
            Shape::of(1),
            restarts::the_api_server_is_replaced_while_the_kubelet_backs_off,
            rollback::an_encryption_key_that_is_not_yet_stored_stays,
            full_etcd::the_quota_is_raised_on_one_member,
        ),
        checks!(
            Shape::of(1).at(V1_32),
            backups::an_upgrade_without_space_leaves_nothing,
            backups::pruning_ignores_a_stray_file,
            backups::pruning_spares_links_and_the_operators_directories,
        ),
        checks!(Shape::of(1).at(V1_33), backups::an_upgrade_is_undone_from_its_backup),
    ]);
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn three_control_planes_keep_their_quorum() {
    run(&[checks!(
        Shape::of(3),
        restore::a_proxy_hides_no_living_member,
        leaving::the_endpoints_node_is_not_removed,
        leaving::node_remove_without_a_local_etcd_still_counts_voters,
        restarts::renewal_behind_a_proxy_takes_the_lease,
        rollback::a_resumed_rollback_waits_for_the_lease,
        rollback::etcd_stays_when_going_back_would_cost_the_quorum,
        leaving::a_member_without_manifests_is_removed,
        full_etcd::node_remove_works_under_the_alarm,
    )]);
}
