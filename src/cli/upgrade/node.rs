//! `upgrade node`.

use anyhow::Result;
use clap::Command;

use super::{ETCD_UPGRADE, RENEWAL, configuration, flags_of_phase, run_phases};
use crate::cli::Invocation;
use crate::cli::flag::{Binding, bound_and};
use crate::cli::flags::{DRY_RUN, IGNORE_PREFLIGHT_ERRORS, KUBECONFIG, PATCHES, SKIP_PHASES};
use crate::cli::help::Examples;
use crate::cli::phase_commands::PhasedCommand;
use crate::cluster::versions::skew::Allowed;
use crate::config::Kind;
use crate::phases::upgrade::{self, Options};

const BINDINGS: &[Binding] = &[
    (DRY_RUN, Kind::Upgrade, "node.dryRun"),
    (ETCD_UPGRADE, Kind::Upgrade, "node.etcdUpgrade"),
    (IGNORE_PREFLIGHT_ERRORS, Kind::Upgrade, "node.ignorePreflightErrors"),
    (PATCHES, Kind::Upgrade, "node.patches.directory"),
    (RENEWAL, Kind::Upgrade, "node.certificateRenewal"),
    (SKIP_PHASES, Kind::Upgrade, "node.skipPhases"),
];

pub fn command() -> Command {
    PhasedCommand {
        path: "upgrade node",
        about: "Upgrade this worker or further control-plane node to the cluster's version",
        flags: bound_and(BINDINGS, &[KUBECONFIG]),
        flags_of_phase,
        example_of_phase: |_| "",
        operands: None,
    }
    .build(&upgrade::node_workflow())
    .example("After `upgrade apply`, run this on each other node", "upgrade node")
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let settings = configuration(invocation, BINDINGS, "node")?;
    let node = settings.node;
    let options = Options {
        program: invocation.program,
        leads: false,
        asks_first: false,
        // `upgrade apply` has made these decisions for the whole cluster.
        allowed: Allowed { experimental: true, release_candidates: true, skew: true },
        renew_certificates: node.certificate_renewal,
        upgrade_etcd: node.etcd_upgrade,
        ignored_checks: node.ignore_preflight_errors,
        pull_policy: node.image_pull_policy,
        pull_serially: node.image_pull_serial,
        diff_context: settings.diff.context_lines,
        version: None,
        print_config: false,
        kubeconfig: invocation.arguments.path(KUBECONFIG),
        patches_directory: node.patches.directory,
        timeouts: settings.timeouts,
    };
    run_phases(invocation, upgrade::node_workflow(), &node.skip_phases, node.dry_run, options).await
}
