//! With no option given, exit 0 means that it worked, nobody's work is dropped, and no secret leaks.

mod backups;
mod disk;
mod encryption;
mod etcd_stages;
mod external_ca;
mod hand_edits;
mod joining;
mod next_start;
mod repeated_init;
mod workers;

use super::checks::{Shape, checks, run};

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn what_exits_zero_is_true_and_drops_nothing() {
    run(&[
        checks!(
            Shape::of(1).with_spare(),
            repeated_init::an_addon_from_a_phase_stays,
            repeated_init::a_new_addon_is_refused_with_the_phase_that_installs_it,
            repeated_init::new_kubelet_arguments_get_advice_that_applies_them,
            repeated_init::dropped_taints_and_new_patches_get_advice_that_applies_them,
            repeated_init::lost_objects_are_found_and_made_again,
            workers::a_disabled_kubelet_is_enabled,
            workers::the_kubelets_hand_edits_are_merged,
            workers::pods_with_data_keep_a_node_from_being_removed,
            workers::a_reset_that_leaves_pods_fails,
        ),
        checks!(
            Shape::of(1),
            backups::an_archive_belongs_to_its_caller,
            backups::an_archive_that_cannot_be_restored_is_a_failure,
            hand_edits::the_audit_log_reaches_the_host,
            hand_edits::a_phase_keeps_the_edits_of_a_manifest,
            encryption::keys_stay_while_data_needs_them,
            backups::restored_keys_are_no_more_readable_than_they_were,
        ),
        checks!(
            Shape::of(2),
            encryption::every_api_server_gets_a_key_before_one_writes_with_it,
            backups::an_archive_without_settings_still_knows_the_endpoint,
        ),
        checks!(
            Shape::of(1),
            next_start::an_unusable_file_fails_doctor_a_snapshot_and_a_restart,
            next_start::doctor_foresees_what_stops_the_kubelet,
            etcd_stages::two_manifests_are_run_in_turn_and_undone_in_turn
        ),
    ]);
}
