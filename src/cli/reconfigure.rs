//! `reconfigure`.

use std::path::Path;

use anyhow::{Result, bail};
use clap::Command;

use super::Invocation;
use super::flags::{
    ALLOW_UNKNOWN_FIELDS, CONFIG, DELETE_ADDON_DATA, DRY_RUN, FAIL_ON_DRIFT,
    IGNORE_PREFLIGHT_ERRORS, KUBECONFIG, PATCHES, YES,
};
use super::help::Examples;
use super::phase_commands::whole_command;
use crate::config::Kind;
use crate::node::record::ChangeKind;
use crate::phases::reconfigure::{self, Request};
use crate::report::error::{Code, Failure};
use crate::workflow::{self, Context, Session};

pub fn command() -> Command {
    let about = "Change the cluster's configuration, or apply the stored one to this node";
    let flags = [
        ALLOW_UNKNOWN_FIELDS,
        CONFIG,
        DELETE_ADDON_DATA,
        DRY_RUN,
        FAIL_ON_DRIFT,
        IGNORE_PREFLIGHT_ERRORS,
        KUBECONFIG,
        PATCHES,
        YES,
    ];
    whole_command("reconfigure", about, &flags, &reconfigure::workflow())
        .example(
            "On a control-plane node, apply an edited copy of what `config view` prints",
            "reconfigure --config cluster.yaml",
        )
        .example("Then, on each other node, apply what the cluster has stored", "reconfigure")
        .example(
            "Check whether this node differs from the stored configuration",
            "reconfigure --dry-run --fail-on-drift",
        )
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    if invocation.arguments.is_on(FAIL_ON_DRIFT) && !invocation.arguments.is_on(DRY_RUN) {
        bail!(Failure::new(Code::Usage, "--fail-on-drift needs --dry-run"));
    }
    if invocation.arguments.is_on(DELETE_ADDON_DATA) && invocation.arguments.text(CONFIG).is_none()
    {
        bail!(Failure::new(Code::Usage, "--delete-addon-data needs --config"));
    }
    let file = invocation.arguments.text(CONFIG).map(|_| invocation.sources(&[])).transpose()?;
    // What is wrong with the file needs no cluster to be told.
    let own = file.as_ref().map(|it| it.validate_all()).transpose()?;
    if own.is_some_and(|it| {
        !it.value.iter().any(|kind| *kind == Kind::Cluster || kind.is_component())
    }) {
        let message =
            "the file has no ClusterConfiguration, KubeletConfiguration or KubeProxyConfiguration";
        bail!(
            Failure::new(Code::InvalidConfiguration, message)
                .next_step("start from `kubestrap config view`")
        );
    }
    let host = invocation.host_or_dry_run()?;
    let request = Request {
        file,
        file_name: invocation.config_file(),
        kubeconfig: invocation.kubeconfig(),
        patches: invocation.arguments.text(PATCHES).map(Path::new),
        is_confirmed: invocation.arguments.is_on(YES),
        fails_on_drift: invocation.arguments.is_on(FAIL_ON_DRIFT),
        deletes_addon_data: invocation.arguments.is_on(DELETE_ADDON_DATA),
        ignored_checks: invocation.arguments.list(IGNORE_PREFLIGHT_ERRORS).unwrap_or_default(),
    };
    let work = async |session: &Session| {
        let input = reconfigure::prepare(&host, session, request).await?;
        reconfigure::workflow().run(&Context::new(&host, input)).await
    };
    let command = workflow::Command::Change(ChangeKind::Reconfigure);
    Session::run(&host, command, invocation.kubeconfig(), work).await
}
