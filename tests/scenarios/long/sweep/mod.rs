//! The full interruption sweep, over every command that changes a node or a cluster.

mod cluster;
mod recovery;
mod transactions;
mod upgrade;

use crate::sweep::plan::Plan;
use crate::sweep::{bring_up, run_tracks};

const INIT: Plan = Plan::new(5, 9);
const SOLE_RESET: Plan = Plan::new(5, 3);
const WORKER_JOIN: Plan = Plan::new(9, 4);
const WORKER_RESET: Plan = Plan::new(9, 2);
const CONTROL_PLANE_JOIN: Plan = Plan::new(3, 7);
const MEMBER_RESET: Plan = Plan::new(3, 3);
const BRING_UP: usize =
    cuts(&[INIT, SOLE_RESET, WORKER_JOIN, WORKER_RESET, CONTROL_PLANE_JOIN, MEMBER_RESET]);

const UPGRADE_APPLY: Plan = Plan::new(3, 5);
const UPGRADE_CONTROL_PLANE: Plan = Plan::new(2, 4);
const UPGRADE_WORKER: Plan = Plan::new(7, 3);
const UPGRADES: usize =
    cuts(&[UPGRADE_APPLY, UPGRADE_CONTROL_PLANE, UPGRADE_WORKER]) + upgrade::HANDOVER_CUTS;

const RECONFIGURE: Plan = Plan::new(3, 4);
const RECONFIGURE_WORKER: Plan = Plan::new(7, 3);
const RENEW: Plan = Plan::new(3, 4);
const RESTART: Plan = Plan::new(3, 3);
const RESTART_KUBELET: Plan = Plan::new(4, 3);
const TRANSACTIONS: usize =
    cuts(&[RECONFIGURE, RECONFIGURE_WORKER, RENEW, RESTART, RESTART_KUBELET]);

const RESTORE: Plan = Plan::new(3, 4);
const SNAPSHOT: Plan = Plan::new(3, 4);
const NODE_REMOVE: Plan = Plan::new(3, 4);
const ABANDON: Plan = Plan::new(2, 4);
const RECOVERY: usize = cuts(&[RESTORE, SNAPSHOT, NODE_REMOVE, ABANDON]);

const fn cuts(plans: &[Plan]) -> usize {
    match plans {
        [] => 0,
        [first, rest @ ..] => first.cuts() + cuts(rest),
    }
}

#[test]
fn the_plans_add_up_to_300_interruptions() {
    let planned: usize = [BRING_UP, UPGRADES, TRANSACTIONS, RECOVERY].iter().sum();
    assert!(planned >= 300, "only {planned}");
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn init_join_and_reset() {
    run_tracks(
        BRING_UP,
        &[
            |lab| bring_up::init_and_reset(lab, INIT, SOLE_RESET),
            |lab| bring_up::worker_join_and_reset(lab, WORKER_JOIN, WORKER_RESET),
            |lab| bring_up::control_plane_join_and_reset(lab, CONTROL_PLANE_JOIN, MEMBER_RESET),
        ],
    );
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn upgrade_apply_and_node() {
    run_tracks(
        UPGRADES,
        &[
            |lab| upgrade::apply(lab, UPGRADE_APPLY),
            |lab| {
                upgrade::handovers(lab) + upgrade::node(lab, UPGRADE_CONTROL_PLANE, UPGRADE_WORKER)
            },
        ],
    );
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn reconfigure_renew_and_restart() {
    run_tracks(
        TRANSACTIONS,
        &[
            |lab| transactions::reconfigure(lab, RECONFIGURE, RECONFIGURE_WORKER),
            |lab| transactions::renew(lab, RENEW),
            |lab| transactions::restart(lab, RESTART, RESTART_KUBELET),
        ],
    );
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn restore_snapshot_node_remove_and_abandon() {
    run_tracks(
        RECOVERY,
        &[
            |lab| recovery::restore(lab, RESTORE),
            |lab| recovery::snapshot_and_node_remove(lab, SNAPSHOT, NODE_REMOVE),
            |lab| recovery::abandon(lab, ABANDON),
        ],
    );
}
