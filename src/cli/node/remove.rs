//! `node remove`.

use std::path::Path;

use anyhow::{Result, bail};
use clap::Command;

use super::{DELETE_EMPTY_DIR_DATA, DELETE_UNMANAGED_PODS, USUAL_LIMIT, allowed_losses, node_name};
use crate::cli::Invocation;
use crate::cli::flag::{Flag, operands};
use crate::cli::flags::{DRY_RUN, KUBECONFIG, YES};
use crate::cli::phase_commands::whole_command;
use crate::cluster::{access, stored_config};
use crate::config::{Duration, Timeouts};
use crate::etcd::{self, Etcd};
use crate::io::host::{Host, paths};
use crate::node;
use crate::phases::remove_node::{self, RemoveNode};
use crate::report::error::{Code, Failure};
use crate::workflow::{self, Context, Selection, Session};

const ALLOW_ENDPOINT_LOSS: Flag = Flag::switch(
    "allow-endpoint-loss",
    "Go on although controlPlaneEndpoint leads to that node, which cuts the workers off",
);
const DRAIN: Flag =
    Flag::switch("drain", "Evict the node's Pods first, if it is alive [default: true]");
const DRAIN_TIMEOUT: Flag =
    Flag::one("drain-timeout", "DURATION", "How long the Pods get to leave [default: 5m]");

pub fn command() -> Command {
    let about = "Drain another node, and remove its etcd member and its Node";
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
    let name = operands("NAME", "The node, or the id of an etcd member that has no Node");
    whole_command("remove", about, &flags, &remove_node::workflow()).arg(name.required(true))
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let name = node_name(invocation)?;
    let drain_limit = invocation.arguments.parsed(DRAIN_TIMEOUT)?.unwrap_or(USUAL_LIMIT);
    let host = invocation.host_or_dry_run(Path::new(paths::PKI))?;
    if !node::is_control_plane(&host) {
        bail!(
            Failure::new(Code::Usage, "this is no control-plane node")
                .next_step("run this as root on one that stays in the cluster")
        );
    }
    let work = async |_: &Session| remove(invocation, host.clone(), name, drain_limit).await;
    Session::run(&host, workflow::Command::RemoveNode, None, work).await
}

async fn remove(
    invocation: &Invocation,
    host: Host,
    name: String,
    drain_limit: Duration,
) -> Result<()> {
    etcd::require_quorum(&host).await?;
    let (kubeconfig, timeout) = (
        access::kubeconfig(&host, invocation.kubeconfig())?,
        Timeouts::default().kubernetes_api_call,
    );
    let cluster = host.connect(&kubeconfig, timeout).await?;
    let stored = stored_config::load_of_any_release(&cluster).await?;
    let etcd = match stored.etcd.local() {
        Some(local) => {
            let announced = etcd::announced_urls(&cluster).await?;
            Some(Etcd::through_any_member(
                &host,
                &stored.certificates_dir,
                &local.data_dir,
                announced,
            )?)
        }
        None => None,
    };
    let input = RemoveNode {
        name,
        own_name: node::own_name(&host)?,
        drains: invocation.arguments.switch(DRAIN) != Some(false),
        drain_limit: drain_limit.into(),
        allowed_losses: allowed_losses(invocation),
        is_confirmed: invocation.arguments.is_on(YES),
        allows_endpoint_loss: invocation.arguments.is_on(ALLOW_ENDPOINT_LOSS),
        endpoint: stored.control_plane_endpoint,
        cluster,
        etcd,
        found: Default::default(),
    };
    remove_node::workflow().run(&Context::new(host, Selection::default(), input)).await
}
