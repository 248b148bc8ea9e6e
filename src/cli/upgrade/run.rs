//! `upgrade apply` and `upgrade node`.

use std::path::Path;

use anyhow::{Result, bail};
use clap::Command;
use tokio::sync::OnceCell;

use super::resolve;
use super::{ALLOW_CANDIDATES, ALLOW_EXPERIMENTAL, ETCD_UPGRADE, PRINT_CONFIG, version_operand};
use crate::cli::Invocation;
use crate::cli::configuration::Binding;
use crate::cli::flag::Flag;
use crate::cli::flags::YES;
use crate::cli::flags::{DRY_RUN, IGNORE_PREFLIGHT_ERRORS, KUBECONFIG, PATCHES, SKIP_PHASES};
use crate::cli::phase_commands::{PhasedCommand, named_phase};
use crate::cluster::live_config::LiveConfig;
use crate::cluster::versions::skew::Allowed;
use crate::config::release::Version;
use crate::config::{Kind, Patches as PatchSettings, Timeouts};
use crate::io::host::{Host, paths};
use crate::node;
use crate::node::record::ChangeKind;
use crate::node::settings;
use crate::phases::upgrade::{self, Options, Upgrade};
use crate::pki::KeyPool;
use crate::report::error::{Code, Failure};
use crate::report::redaction::Redaction;
use crate::workflow::{Context, Selection, Session, Workflow};

const RENEWAL: Flag =
    Flag::switch("certificate-renewal", "Renew the node's certificates on the way [default: true]");
const FORCE: Flag = Flag::switch("force", "Do not ask; the same as --yes").short('f');
const ALLOW_SKEW: Flag = Flag::switch(
    "allow-version-skew",
    "Go on with a downgrade, or with kubelets that would be too old",
);

const APPLY: &[Binding] = &[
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

const NODE: &[Binding] = &[
    (DRY_RUN, Kind::Upgrade, "node.dryRun"),
    (ETCD_UPGRADE, Kind::Upgrade, "node.etcdUpgrade"),
    (IGNORE_PREFLIGHT_ERRORS, Kind::Upgrade, "node.ignorePreflightErrors"),
    (PATCHES, Kind::Upgrade, "node.patches.directory"),
    (RENEWAL, Kind::Upgrade, "node.certificateRenewal"),
    (SKIP_PHASES, Kind::Upgrade, "node.skipPhases"),
];

pub fn apply_command() -> Command {
    PhasedCommand {
        name: "apply",
        about: "Upgrade the first control-plane node, and with it the cluster's version",
        flags: APPLY.iter().map(|binding| binding.0).chain([ALLOW_SKEW, KUBECONFIG, YES]).collect(),
        flags_of_phase: |path| match path {
            "preflight" => [
                flags_of_phase(path),
                vec![ALLOW_CANDIDATES, ALLOW_EXPERIMENTAL, ALLOW_SKEW, FORCE, YES],
            ]
            .concat(),
            _ => flags_of_phase(path),
        },
        operands: Some(version_operand()),
    }
    .build(&upgrade::apply_workflow())
}

pub fn node_command() -> Command {
    PhasedCommand {
        name: "node",
        about: "Bring this node, of either role, to the cluster's version",
        flags: NODE.iter().map(|binding| binding.0).chain([KUBECONFIG]).collect(),
        flags_of_phase,
        operands: None,
    }
    .build(&upgrade::node_workflow())
}

fn flags_of_phase(path: &str) -> Vec<Flag> {
    match path {
        "preflight" => vec![KUBECONFIG, PATCHES, ETCD_UPGRADE, IGNORE_PREFLIGHT_ERRORS],
        "control-plane" => vec![KUBECONFIG, PATCHES, ETCD_UPGRADE, RENEWAL],
        "kubelet-config" | "addon/coredns" | "addon/kube-proxy" => vec![KUBECONFIG, PATCHES],
        _ => vec![KUBECONFIG],
    }
}

/// What `apply` and `node` each take from their own section of UpgradeConfiguration.
struct Request {
    workflow: Workflow<Upgrade>,
    version: Option<Version>,
    options: Options,
    dry_run: bool,
    print_config: bool,
    skip_phases: Vec<String>,
    patches: PatchSettings,
    timeouts: Timeouts,
}

pub async fn apply(invocation: &Invocation) -> Result<()> {
    let settings = resolve::settings(invocation, APPLY, "apply")?;
    let (apply, timeouts) = (settings.apply, settings.timeouts);
    let phase = named_phase(&invocation.arguments);
    let version = match &apply.kubernetes_version {
        Some(request) => Some(invocation.exact_version(request).await?),
        None if phase
            .as_deref()
            .is_some_and(|phase| !["preflight", "control-plane"].contains(&phase)) =>
        {
            None
        }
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
    };
    let (dry_run, print_config, skip_phases, patches) =
        (apply.dry_run, apply.print_config, apply.skip_phases, apply.patches);
    run(
        invocation,
        Request {
            workflow: upgrade::apply_workflow(),
            version,
            options,
            dry_run,
            print_config,
            skip_phases,
            patches,
            timeouts,
        },
    )
    .await
}

pub async fn node(invocation: &Invocation) -> Result<()> {
    let settings = resolve::settings(invocation, NODE, "node")?;
    let (node, timeouts) = (settings.node, settings.timeouts);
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
    };
    let (dry_run, skip_phases, patches) = (node.dry_run, node.skip_phases, node.patches);
    run(
        invocation,
        Request {
            workflow: upgrade::node_workflow(),
            version: None,
            options,
            dry_run,
            print_config: false,
            skip_phases,
            patches,
            timeouts,
        },
    )
    .await
}

async fn run(invocation: &Invocation, request: Request) -> Result<()> {
    let selection = request
        .workflow
        .select(named_phase(&invocation.arguments).as_deref(), &request.skip_phases)?;
    let host = invocation.host_to_change(
        request.dry_run,
        "KUBEADM_UPGRADE_DRYRUN_DIR",
        Path::new(paths::PKI),
    )?;
    let work = async |session: &Session| {
        upgrade(invocation, host.clone(), session, selection, request).await
    };
    invocation.change(&host, ChangeKind::Upgrade, work).await
}

async fn upgrade(
    invocation: &Invocation,
    host: Host,
    session: &Session,
    selection: Selection,
    request: Request,
) -> Result<()> {
    let Request { workflow, version, options, timeouts, .. } = request;
    if !selection.is_whole() {
        session.rollout.set_single_phase();
    }
    let patches = settings::patches(&host, request.patches.directory.as_deref())?;
    let LiveConfig { cluster, config: mut target, is_control_plane, .. } =
        LiveConfig::read(&host, invocation.kubeconfig(), &timeouts).await?;
    let stored = target.cluster.kubernetes_version.clone();
    let running = node::version(&host)?;
    if options.leads && !is_control_plane {
        bail!(Failure::new(Code::Usage, "this node is a worker").next_step(
            "run `upgrade apply` on a control-plane node, and then `upgrade node` here"
        ));
    }
    if !options.leads
        && let Some(running) =
            running.as_ref().filter(|running| running.upstream() > stored.upstream())
    {
        let message = format!(
            "this node runs {running}, but the cluster's configuration still says {stored}"
        );
        bail!(
            Failure::new(Code::Preflight, message).next_step(format!(
                "finish `{} upgrade apply {running}` first",
                invocation.program
            ))
        );
    }
    // The later phases of `apply`, run alone, follow what the control-plane phase has put in place.
    let version =
        version.or(running.filter(|running| options.leads && *running > stored)).unwrap_or(stored);
    target.cluster = target.cluster.upgraded_to(&version);
    if request.print_config {
        let mut text = target.cluster.to_stored_yaml()?;
        Redaction::default().apply_to_text(&mut text);
        invocation.events.output(text);
    }
    let input = Upgrade {
        keys: KeyPool::new(target.cluster.key_algorithm()),
        target,
        options,
        patches,
        is_control_plane,
        cluster,
        rollout: session.rollout.clone(),
        changes: OnceCell::new(),
    };
    workflow.run(&Context::new(host, selection, input)).await
}
