//! `upgrade plan`.

use anyhow::{Result, bail};
use clap::Command;

use super::plan_document::document;
use super::resolve;
use super::{ALLOW_CANDIDATES, ALLOW_EXPERIMENTAL, ETCD_UPGRADE, PRINT_CONFIG, version_operand};
use crate::cli::configuration::Binding;
use crate::cli::flags::{
    ALLOW_UNKNOWN_FIELDS, CONFIG, IGNORE_PREFLIGHT_ERRORS, KUBECONFIG, PATCHES,
};
use crate::cli::output::{self, Format};
use crate::cli::table::table;
use crate::cli::{Invocation, flag};
use crate::cluster::live_config::LiveConfig;
use crate::cluster::stored_config;
use crate::cluster::versions::Survey;
use crate::cluster::versions::skew::Allowed;
use crate::config::Kind;
use crate::node::record::Record;
use crate::node::settings;
use crate::phases::upgrade::plan::{Plan, PlanInput, Planner, UpgradeTarget};
use crate::report::error::{Code, Failure};

const BINDINGS: &[Binding] = &[
    (ALLOW_CANDIDATES, Kind::Upgrade, "plan.allowRCUpgrades"),
    (ALLOW_EXPERIMENTAL, Kind::Upgrade, "plan.allowExperimentalUpgrades"),
    (ETCD_UPGRADE, Kind::Upgrade, "plan.etcdUpgrade"),
    (IGNORE_PREFLIGHT_ERRORS, Kind::Upgrade, "plan.ignorePreflightErrors"),
    (PATCHES, Kind::Upgrade, "apply.patches.directory"),
    (PRINT_CONFIG, Kind::Upgrade, "plan.printConfig"),
];

pub fn command() -> Command {
    let about = "Show which versions are open, what would change, and the commands to run";
    let bound = BINDINGS.iter().map(|binding| binding.0);
    let flags: Vec<_> = bound.chain([CONFIG, ALLOW_UNKNOWN_FIELDS, KUBECONFIG]).collect();
    flag::command("plan", about, &flags).args(output::FLAGS).arg(version_operand())
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let format = invocation.format()?;
    let (host, settings) = (&invocation.host, resolve::settings(invocation, BINDINGS, "plan")?);
    let (asked, directory) = (settings.plan, settings.apply.patches.directory);
    let requested = match &asked.kubernetes_version {
        Some(request) => Some(invocation.exact_version(request).await?),
        None => None,
    };
    let patches = settings::patches(host, directory.as_deref())?;
    let LiveConfig { cluster, config, is_control_plane, .. } =
        LiveConfig::read(host, invocation.kubeconfig(), &settings.timeouts).await?;
    if !is_control_plane && invocation.arguments.text(KUBECONFIG).is_none() {
        let failure = Failure::new(Code::Usage, "a worker may not look at the other nodes");
        bail!(failure.next_step("run this on a control-plane node, or pass --kubeconfig"));
    }
    if asked.print_config {
        let text = config.cluster.to_stored_yaml()?;
        if matches!(format, Format::Text) {
            invocation.events.output(text)
        } else {
            invocation.events.note(text)
        }
    }
    let input = PlanInput {
        program: invocation.program,
        survey: Survey::take(&cluster).await?,
        stored: config.cluster,
        own_node: config.init.node_registration.name,
        installed_kubelet: host.kubelet_version().await?,
        allowed: Allowed {
            experimental: asked.allow_experimental_upgrades,
            release_candidates: asked.allow_rc_upgrades,
            skew: false,
        },
        upgrade_etcd: asked.etcd_upgrade,
        ignored_checks: asked.ignore_preflight_errors,
        patches_directory: directory.map(|directory| directory.display().to_string()),
    };
    let planner = Planner {
        input,
        host,
        cluster: &cluster,
        addons: &stored_config::require(&cluster).await?.effective_list(&cluster).await?,
        patches: &patches,
        recorded: &Record::load(host)?.manifests,
    };
    let plan = planner.plan(requested).await?;
    let text = plan.to_text(invocation.program, &components(&plan));
    invocation.print(&format, &[document(&plan)], || text.clone())?;
    // kubeadm's document has no place for these.
    let has_remarks =
        |offer: &UpgradeTarget| !offer.problems.is_empty() || !offer.warnings.is_empty();
    if !matches!(format, Format::Text) && plan.offers.iter().any(has_remarks) {
        invocation.events.note(text);
    }
    match plan.offers.first() {
        Some(offer) if !offer.problems.is_empty() => {
            let message = format!("the cluster is not ready for {}", offer.version);
            bail!(Failure::new(Code::Preflight, message).next_step("see what is in the way, above"))
        }
        _ => Ok(()),
    }
}

fn components(plan: &Plan) -> String {
    let rows = plan.offers.iter().take(1).flat_map(UpgradeTarget::rows);
    table(["NODE", "COMPONENT", "CURRENT", "TARGET"], rows)
}
