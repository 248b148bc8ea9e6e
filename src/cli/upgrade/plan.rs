//! `upgrade plan`.

use anyhow::Result;
use clap::Command;

use super::{
    ALLOW_CANDIDATES, ALLOW_EXPERIMENTAL, ETCD_UPGRADE, PRINT_CONFIG, configuration,
    version_operand,
};
use crate::cli::Invocation;
use crate::cli::flag::{self, Binding};
use crate::cli::flags::{
    ALLOW_UNKNOWN_FIELDS, CONFIG, IGNORE_PREFLIGHT_ERRORS, KUBECONFIG, PATCHES,
};
use crate::cli::help::Examples;
use crate::cli::output::{self, Format};
use crate::cluster::live_config::LiveConfig;
use crate::config::Kind;
use crate::node::{requested_version, settings};
use crate::phases::upgrade::plan::{self, PlanRequest};
use crate::report::result::CommandResult;

const BINDINGS: &[Binding] = &[
    (ALLOW_CANDIDATES, Kind::Upgrade, "plan.allowRCUpgrades"),
    (ALLOW_EXPERIMENTAL, Kind::Upgrade, "plan.allowExperimentalUpgrades"),
    (ETCD_UPGRADE, Kind::Upgrade, "plan.etcdUpgrade"),
    (IGNORE_PREFLIGHT_ERRORS, Kind::Upgrade, "plan.ignorePreflightErrors"),
    (PATCHES, Kind::Upgrade, "apply.patches.directory"),
    (PRINT_CONFIG, Kind::Upgrade, "plan.printConfig"),
];

pub fn command() -> Command {
    let about = "Show the versions you can upgrade to, what would change, and the commands to run";
    let flags = flag::bound_and(BINDINGS, &[CONFIG, ALLOW_UNKNOWN_FIELDS, KUBECONFIG]);
    flag::command("plan", about, &flags)
        .args(output::FLAGS)
        .arg(version_operand())
        .example("Find out which versions you can upgrade to", "upgrade plan")
        .example("Print the steps of an upgrade to one version", "upgrade plan v1.34.3")
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let format = invocation.format()?;
    let (host, settings) = (&invocation.host, configuration(invocation, BINDINGS, "plan")?);
    let (asked, directory) = (settings.plan, settings.apply.patches.directory);
    let requested = match &asked.kubernetes_version {
        Some(request) => Some(requested_version::exact(&invocation.host, request).await?),
        None => None,
    };
    let patches = settings::patches(host, directory.as_deref())?;
    let current = LiveConfig::read(host, invocation.kubeconfig(), &settings.timeouts).await?;
    plan::require_admin(&current)?;
    if asked.print_config {
        let text = current.config.cluster.to_stored_yaml()?;
        if matches!(format, Format::Text) {
            invocation.events.output(text)
        } else {
            invocation.events.note(text)
        }
    }
    let request = PlanRequest { program: invocation.program, asked, requested, patches, directory };
    let result = plan::make(host, current, request).await?;
    invocation.print(&format, &result)?;
    // kubeadm's document has no place for these.
    if !matches!(format, Format::Text) && result.has_remarks() {
        invocation.events.note(result.text().unwrap_or_default());
    }
    result.require_possible()
}
