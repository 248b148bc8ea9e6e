//! `node`.

use std::path::Path;

use anyhow::{Result, bail};
use clap::Command;

use super::flag::{Flag, group, operands};
use super::flags::{DRY_RUN, KUBECONFIG, YES};
use super::phase_commands::whole_command;
use super::{Invocation, live_config};
use crate::cluster::nodes;
use crate::cluster::stored_config;
use crate::config::{Duration, Timeouts};
use crate::etcd::{self, Etcd};
use crate::io::host::{Host, paths};
use crate::node;
use crate::phases::maintenance::{self, Maintenance};
use crate::phases::remove_node::{self, RemoveNode};
use crate::report::error::{Code, Failure};
use crate::workflow::{self, Context, Selection, Session, Workflow};

const ALLOW_ENDPOINT_LOSS: Flag = Flag::switch(
    "allow-endpoint-loss",
    "Go on although controlPlaneEndpoint leads to that node, which cuts the workers off",
);
const DELETE_EMPTY_DIR_DATA: Flag = Flag::switch(
    "delete-emptydir-data",
    "Go on although Pods have data in an emptyDir, which is lost",
);
const DELETE_UNMANAGED_PODS: Flag = Flag::switch(
    "delete-unmanaged-pods",
    "Go on although Pods have no controller, and so will not return",
);
const DRAIN: Flag =
    Flag::switch("drain", "Evict the node's Pods first, if it is alive [default: true]");
const DRAIN_TIMEOUT: Flag =
    Flag::one("drain-timeout", "DURATION", "How long the Pods get to leave [default: 5m]");
const IGNORE_DAEMON_SETS: Flag =
    Flag::switch("ignore-daemonsets", "As kubectl has it; their Pods always stay");
const KEEP_LOCAL_PODS: Flag = Flag::switch(
    "keep-local-pods",
    "Leave Pods running that have an emptyDir or no controller, instead of stopping at them",
);
const KUBELET_VERSION: Flag =
    Flag::one("kubelet-version", "VERSION", "First wait until its kubelet has this version");
const TIMEOUT: Flag = Flag::one("timeout", "DURATION", "How long to wait [default: 5m]");
const USUAL_LIMIT: Duration = Duration::from_mins(5);

pub fn command() -> Command {
    let about = "Drain another node, and remove its etcd member and its Node";
    let remove = whole_command(
        "remove",
        about,
        &[
            ALLOW_ENDPOINT_LOSS,
            DELETE_EMPTY_DIR_DATA,
            DELETE_UNMANAGED_PODS,
            DRAIN,
            DRAIN_TIMEOUT,
            DRY_RUN,
            KUBECONFIG,
            YES,
        ],
        &remove_node::workflow(),
    );
    let name =
        operands("NAME", "The node, or the id of an etcd member that has no Node").required(true);
    let drain = whole_command(
        "drain",
        "Cordon a node and evict its Pods, within their disruption budgets",
        &[
            DELETE_EMPTY_DIR_DATA,
            DELETE_UNMANAGED_PODS,
            IGNORE_DAEMON_SETS,
            KEEP_LOCAL_PODS,
            TIMEOUT,
            DRY_RUN,
            KUBECONFIG,
        ],
        &maintenance::drain_workflow(),
    );
    let uncordon = whole_command(
        "uncordon",
        "Let a node take Pods again, once it is Ready",
        &[KUBELET_VERSION, TIMEOUT, DRY_RUN, KUBECONFIG],
        &maintenance::uncordon_workflow(),
    );
    let [drain, uncordon] =
        [drain, uncordon].map(|it| it.arg(operands("NAME", "The node").required(true)));
    group("node", "Work with the cluster's nodes", [drain, uncordon, remove.arg(name)])
}

/// These change nothing on this node, so they need no session.
pub async fn maintain(invocation: &Invocation, workflow: Workflow<Maintenance>) -> Result<()> {
    let (name, limit) =
        (node_name(invocation)?, invocation.arguments.parsed(TIMEOUT)?.unwrap_or(USUAL_LIMIT));
    let kubelet = invocation.arguments.parsed(KUBELET_VERSION)?;
    if invocation.arguments.switch(IGNORE_DAEMON_SETS) == Some(false) {
        bail!(Failure::new(Code::Usage, "--ignore-daemonsets=false: their Pods always stay"));
    }
    let host = invocation.host_or_dry_run(Path::new(paths::PKI))?;
    if !node::is_control_plane(&host) && invocation.arguments.text(KUBECONFIG).is_none() {
        bail!(
            Failure::new(Code::Usage, "this is no control-plane node")
                .next_step("run this as root on one, or pass --kubeconfig")
        );
    }
    let timeout = Timeouts::default().kubernetes_api_call;
    let cluster = host.connect(&live_config::kubeconfig(invocation, &host)?, timeout).await?;
    let input = Maintenance {
        name,
        cluster,
        limit: limit.into(),
        allowed_losses: allowed_losses(invocation),
        kubelet,
    };
    workflow.run(&Context::new(host, Selection::default(), input)).await
}

/// Also as `kubectl get -o name` prints it.
fn node_name(invocation: &Invocation) -> Result<String> {
    let name = invocation
        .arguments
        .operands()
        .pop()
        .ok_or_else(|| Failure::new(Code::Usage, "name the node"))?;
    Ok(name.trim_start_matches("node/").to_lowercase())
}

fn allowed_losses(invocation: &Invocation) -> nodes::Losses {
    nodes::Losses {
        empty_dir_data: invocation.arguments.is_on(DELETE_EMPTY_DIR_DATA),
        unmanaged_pods: invocation.arguments.is_on(DELETE_UNMANAGED_PODS),
        keeps_the_rest: invocation.arguments.is_on(KEEP_LOCAL_PODS),
    }
}

pub async fn remove(invocation: &Invocation) -> Result<()> {
    let name = node_name(invocation)?;
    let drain_limit = invocation.arguments.parsed(DRAIN_TIMEOUT)?.unwrap_or(USUAL_LIMIT);
    let host = invocation.host_or_dry_run(Path::new(paths::PKI))?;
    if !node::is_control_plane(&host) {
        bail!(
            Failure::new(Code::Usage, "this is no control-plane node")
                .next_step("run this as root on one that stays in the cluster")
        );
    }
    let work = async |_: &Session| run(invocation, host.clone(), name, drain_limit).await;
    Session::run(&host, workflow::Command::RemoveNode, None, work).await
}

async fn run(
    invocation: &Invocation,
    host: Host,
    name: String,
    drain_limit: Duration,
) -> Result<()> {
    etcd::require_quorum(&host).await?;
    let (kubeconfig, timeout) =
        (live_config::kubeconfig(invocation, &host)?, Timeouts::default().kubernetes_api_call);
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
