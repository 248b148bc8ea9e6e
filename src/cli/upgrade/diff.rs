//! `upgrade diff`.

use anyhow::Result;
use clap::Command;

use super::{configuration, version_operand};
use crate::cli::Invocation;
use crate::cli::flag::{self, Flag};
use crate::cli::flags::{ALLOW_UNKNOWN_FIELDS, CONFIG, KUBECONFIG, PATCHES};
use crate::cli::help::Examples;
use crate::cluster::live_config::LiveConfig;
use crate::config::Kind;
use crate::node::{requested_version, settings};
use crate::phases::upgrade::diff;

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
    .example("Compare the manifests with those of a version", "upgrade diff v1.34.3")
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let host = &invocation.host;
    let settings =
        configuration(invocation, &[(CONTEXT_LINES, Kind::Upgrade, "diff.contextLines")], "diff")?;
    let directory = invocation.arguments.path(PATCHES).or(settings.apply.patches.directory);
    let patches = settings::patches(host, directory.as_deref())?;
    let config = LiveConfig::read(host, invocation.kubeconfig(), &settings.timeouts).await?.config;
    let version = match settings.diff.kubernetes_version.or(settings.apply.kubernetes_version) {
        Some(request) => requested_version::exact(&invocation.host, &request).await?,
        None => config.cluster.kubernetes_version.clone(),
    };
    diff::show(host, &config, &version, &patches, settings.diff.context_lines)
}
