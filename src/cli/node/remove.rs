//! `node remove`.

use anyhow::Result;
use clap::Command;

use super::{DELETE_EMPTY_DIR_DATA, DELETE_UNMANAGED_PODS, USUAL_LIMIT, allowed_losses, node_name};
use crate::cli::Invocation;
use crate::cli::flag::{Flag, operands};
use crate::cli::flags::{DRY_RUN, KUBECONFIG, YES};
use crate::cli::help::Examples;
use crate::cli::phase_commands::whole_command;
use crate::node;
use crate::phases::remove_node::{self, Connections, RemoveNode};
use crate::workflow::{self, Context, Session};

const ALLOW_ENDPOINT_LOSS: Flag = Flag::switch(
    "allow-endpoint-loss",
    "Continue even if controlPlaneEndpoint points at that node, so that workers lose the API",
);
const DRAIN: Flag =
    Flag::switch("drain", "Evict the node's Pods first, if its kubelet is running [default: true]");
const DRAIN_TIMEOUT: Flag = Flag::one(
    "drain-timeout",
    "DURATION",
    "How long to wait for the Pods to be evicted [default: 5m]",
);

pub fn command() -> Command {
    let about = "Remove another node: drain it, and delete its etcd member and Node object";
    let flags = [
        ALLOW_ENDPOINT_LOSS,
        DELETE_EMPTY_DIR_DATA,
        DELETE_UNMANAGED_PODS,
        DRAIN,
        DRAIN_TIMEOUT,
        DRY_RUN,
        KUBECONFIG,
        YES,
    ];
    let name =
        operands("NAME", "The node's name, or the id of an etcd member that has no Node object");
    whole_command("remove", about, &flags, &remove_node::workflow())
        .arg(name.required(true))
        .example("On a control-plane node that stays, remove another node", "node remove cp-3")
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let name = node_name(invocation)?;
    let drain_limit = invocation.arguments.parsed(DRAIN_TIMEOUT)?.unwrap_or(USUAL_LIMIT);
    let host = invocation.host_or_dry_run()?;
    node::require_control_plane(&host, "run this as root on one that stays in the cluster")?;
    let work = async |_: &Session| {
        let Connections { cluster, etcd, endpoint } =
            remove_node::connect(&host, invocation.kubeconfig()).await?;
        let input = RemoveNode {
            name,
            own_name: node::own_name(&host)?,
            drains: invocation.arguments.switch(DRAIN) != Some(false),
            drain_limit: drain_limit.into(),
            allowed_losses: allowed_losses(invocation),
            is_confirmed: invocation.arguments.is_on(YES),
            allows_endpoint_loss: invocation.arguments.is_on(ALLOW_ENDPOINT_LOSS),
            endpoint,
            cluster,
            etcd,
            found: Default::default(),
        };
        remove_node::workflow().run(&Context::new(&host, input)).await
    };
    Session::run(&host, workflow::Command::RemoveNode, None, work).await
}
