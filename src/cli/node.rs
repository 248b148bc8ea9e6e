//! `node`.

use std::path::Path;

use anyhow::{Result, bail};
use clap::Command;

use super::flag::{Flag, group, operands};
use super::flags::{DRY_RUN, KUBECONFIG, YES};
use super::phase_commands::whole_command;
use super::{Call, current};
use crate::config::{Duration, Timeouts};
use crate::error::{Code, Failure};
use crate::etcd::{self, Etcd};
use crate::host::paths;
use crate::node;
use crate::phases::remove_node::{self, RemoveNode};
use crate::workflow::{Context, Selection};

const DRAIN: Flag =
    Flag::switch("drain", "Evict the node's Pods first, if it is alive [default: true]");
const DRAIN_TIMEOUT: Flag =
    Flag::one("drain-timeout", "DURATION", "How long the Pods get to leave [default: 5m]");

pub fn command() -> Command {
    let about = "Drain another node, and remove its etcd member and its Node";
    let remove = whole_command(
        "remove",
        about,
        &[DRAIN, DRAIN_TIMEOUT, DRY_RUN, KUBECONFIG, YES],
        &remove_node::workflow(),
    );
    let name =
        operands("NAME", "The node, or the id of an etcd member that has no Node").required(true);
    group("node", "Work with the cluster's nodes", [remove.arg(name)])
}

pub async fn remove(call: &Call) -> Result<()> {
    let Some(name) = call.arguments.operands().pop() else {
        bail!(Failure::new(Code::Usage, "name the node to remove"))
    };
    let drain_limit =
        call.arguments.parsed(DRAIN_TIMEOUT)?.unwrap_or(Duration::from_mins(5)).into();
    let host = call.host_or_dry_run(Path::new(paths::PKI))?;
    if !node::is_control_plane(&host) {
        bail!(
            Failure::new(Code::Usage, "this is no control-plane node")
                .next_step("run this as root on one that stays in the cluster")
        );
    }
    let _lock = host.lock("node remove")?;
    etcd::require_quorum(&host).await?;
    let input = RemoveNode {
        // As `kubectl get -o name` prints it.
        name: name.trim_start_matches("node/").to_lowercase(),
        own_name: node::own_name(&host)?,
        drains: call.arguments.switch(DRAIN) != Some(false),
        drain_limit,
        is_confirmed: call.arguments.is_on(YES),
        cluster: host
            .connect(&current::kubeconfig(call, &host)?, Timeouts::default().kubernetes_api_call)
            .await?,
        etcd: Etcd::on_this_node(&host)?,
        found: Default::default(),
    };
    remove_node::workflow().run(&Context::new(host, Selection::default(), input)).await
}
