//! `upgrade diff`.

use anyhow::Result;
use clap::Command;

use super::resolve;
use super::version_operand;
use crate::cli::Invocation;
use crate::cli::flag::{self, Flag};
use crate::cli::flags::{ALLOW_UNKNOWN_FIELDS, CONFIG, KUBECONFIG, PATCHES};
use crate::cluster::live_config::LiveConfig;
use crate::config::Kind;
use crate::node::record::Record;
use crate::node::settings;
use crate::rollout::manifests;

const CONTEXT_LINES: Flag =
    Flag::one("context-lines", "COUNT", "Unchanged lines to show around each change [default: 3]")
        .short('c');

pub fn command() -> Command {
    let about = "Show how an upgrade would change this node's static Pod manifests";
    flag::command(
        "diff",
        about,
        &[CONFIG, ALLOW_UNKNOWN_FIELDS, CONTEXT_LINES, KUBECONFIG, PATCHES],
    )
    .arg(version_operand())
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let host = &invocation.host;
    let settings = resolve::settings(
        invocation,
        &[(CONTEXT_LINES, Kind::Upgrade, "diff.contextLines")],
        "diff",
    )?;
    let directory = invocation.arguments.path(PATCHES).or(settings.apply.patches.directory);
    let patches = settings::patches(host, directory.as_deref())?;
    let config = LiveConfig::read(host, invocation.kubeconfig(), &settings.timeouts).await?.config;
    let version = match settings.diff.kubernetes_version.or(settings.apply.kubernetes_version) {
        Some(request) => invocation.exact_version(&request).await?,
        None => config.cluster.kubernetes_version.clone(),
    };
    let (target, name) =
        (config.cluster.upgraded_to(&version), &config.init.node_registration.name);
    for change in manifests::plan(host, &target, name, &Record::load(host)?.manifests, &patches)? {
        let component = change.component;
        change.edits.iter().for_each(|edit| {
            invocation.events.note(format!("{component} keeps a hand edit: {edit}"))
        });
        change.conflicts.iter().for_each(|conflict| {
            invocation.events.warn("conflict", format!("{component}: {conflict}"))
        });
        if change.is_needed() {
            invocation
                .events
                .output(manifests::unified_diff(&change, settings.diff.context_lines)?);
        }
    }
    Ok(())
}
