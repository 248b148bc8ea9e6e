//! `upgrade apply`.

use anyhow::{Result, bail};
use clap::Command;

use super::{
    ALLOW_CANDIDATES, ALLOW_EXPERIMENTAL, ETCD_UPGRADE, PRINT_CONFIG, RENEWAL, configuration,
    flags_of_phase, run_phases, version_operand,
};
use crate::cli::Invocation;
use crate::cli::flag::{Binding, Flag, bound_and};
use crate::cli::flags::{DRY_RUN, IGNORE_PREFLIGHT_ERRORS, KUBECONFIG, PATCHES, SKIP_PHASES, YES};
use crate::cli::help::Examples;
use crate::cli::phase_commands::{PhasedCommand, named_phase};
use crate::cluster::versions::skew::Allowed;
use crate::config::Kind;
use crate::node::requested_version;
use crate::phases::upgrade::{self, Options};
use crate::report::error::{Code, Failure};

const FORCE: Flag =
    Flag::switch("force", "Do not ask for confirmation; the same as --yes").short('f');
const ALLOW_SKEW: Flag = Flag::switch(
    "allow-version-skew",
    "Continue even if this is a downgrade, or if some kubelets would be too old",
);

const BINDINGS: &[Binding] = &[
    (ALLOW_CANDIDATES, Kind::Upgrade, "apply.allowRCUpgrades"),
    (ALLOW_EXPERIMENTAL, Kind::Upgrade, "apply.allowExperimentalUpgrades"),
    (DRY_RUN, Kind::Upgrade, "apply.dryRun"),
    (ETCD_UPGRADE, Kind::Upgrade, "apply.etcdUpgrade"),
    (FORCE, Kind::Upgrade, "apply.forceUpgrade"),
    (IGNORE_PREFLIGHT_ERRORS, Kind::Upgrade, "apply.ignorePreflightErrors"),
    (PATCHES, Kind::Upgrade, "apply.patches.directory"),
    (PRINT_CONFIG, Kind::Upgrade, "apply.printConfig"),
    (RENEWAL, Kind::Upgrade, "apply.certificateRenewal"),
    (SKIP_PHASES, Kind::Upgrade, "apply.skipPhases"),
];

pub fn command() -> Command {
    PhasedCommand {
        path: "upgrade apply",
        about: "Upgrade the first control-plane node and the cluster's configuration",
        flags: bound_and(BINDINGS, &[ALLOW_SKEW, KUBECONFIG, YES]),
        flags_of_phase: |path| match path {
            "preflight" => [
                flags_of_phase(path),
                vec![ALLOW_CANDIDATES, ALLOW_EXPERIMENTAL, ALLOW_SKEW, FORCE, YES],
            ]
            .concat(),
            _ => flags_of_phase(path),
        },
        example_of_phase: |_| "v1.34.3",
        operands: Some(version_operand()),
    }
    .build(&upgrade::apply_workflow())
    .example("On the first control-plane node, upgrade to a version", "upgrade apply v1.34.3")
    .example("See what that would change", "upgrade apply v1.34.3 --dry-run")
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let settings = configuration(invocation, BINDINGS, "apply")?;
    let apply = settings.apply;
    let phase = named_phase(&invocation.arguments);
    let needs_version = matches!(phase.as_deref(), None | Some("preflight" | "control-plane"));
    let version = match &apply.kubernetes_version {
        Some(request) => Some(requested_version::exact(&invocation.host, request).await?),
        None if !needs_version => None,
        None => bail!(
            Failure::new(Code::Usage, "name the version to upgrade to")
                .next_step(format!("`{} upgrade plan` offers some", invocation.program))
        ),
    };
    let options = Options {
        program: invocation.program,
        leads: true,
        asks_first: !apply.force_upgrade && !invocation.arguments.is_on(YES),
        allowed: Allowed {
            experimental: apply.allow_experimental_upgrades,
            release_candidates: apply.allow_rc_upgrades,
            skew: invocation.arguments.is_on(ALLOW_SKEW),
        },
        renew_certificates: apply.certificate_renewal,
        upgrade_etcd: apply.etcd_upgrade,
        ignored_checks: apply.ignore_preflight_errors,
        pull_policy: apply.image_pull_policy,
        pull_serially: apply.image_pull_serial,
        diff_context: settings.diff.context_lines,
        version,
        print_config: apply.print_config,
        kubeconfig: invocation.arguments.path(KUBECONFIG),
        patches_directory: apply.patches.directory,
        timeouts: settings.timeouts,
    };
    run_phases(invocation, upgrade::apply_workflow(), &apply.skip_phases, apply.dry_run, options)
        .await
}
