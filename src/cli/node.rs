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
use crate::host::{Host, paths};
use crate::phases::remove_node::{self, RemoveNode};
use crate::workflow::{self, Context, Selection, Session};
use crate::{node, stored_config};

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
    group("node", "Work with the cluster's nodes", [remove.arg(name)])
}

pub async fn remove(call: &Call) -> Result<()> {
    let Some(name) = call.arguments.operands().pop() else {
        bail!(Failure::new(Code::Usage, "name the node to remove"))
    };
    let drain_limit = call.arguments.parsed(DRAIN_TIMEOUT)?.unwrap_or(Duration::from_mins(5));
    let host = call.host_or_dry_run(Path::new(paths::PKI))?;
    if !node::is_control_plane(&host) {
        bail!(
            Failure::new(Code::Usage, "this is no control-plane node")
                .next_step("run this as root on one that stays in the cluster")
        );
    }
    let work = async |_: &Session| run(call, host.clone(), name, drain_limit).await;
    Session::run(&host, workflow::Command::RemoveNode, None, work).await
}

async fn run(call: &Call, host: Host, name: String, drain_limit: Duration) -> Result<()> {
    etcd::require_quorum(&host).await?;
    let (kubeconfig, timeout) =
        (current::kubeconfig(call, &host)?, Timeouts::default().kubernetes_api_call);
    let cluster = host.connect(&kubeconfig, timeout).await?;
    let stored = stored_config::load(&cluster).await?;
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
        // As `kubectl get -o name` prints it.
        name: name.trim_start_matches("node/").to_lowercase(),
        own_name: node::own_name(&host)?,
        drains: call.arguments.switch(DRAIN) != Some(false),
        drain_limit: drain_limit.into(),
        allowed_losses: node::Losses {
            empty_dir_data: call.arguments.is_on(DELETE_EMPTY_DIR_DATA),
            unmanaged_pods: call.arguments.is_on(DELETE_UNMANAGED_PODS),
        },
        is_confirmed: call.arguments.is_on(YES),
        allows_endpoint_loss: call.arguments.is_on(ALLOW_ENDPOINT_LOSS),
        endpoint: stored.control_plane_endpoint,
        cluster,
        etcd,
        found: Default::default(),
    };
    remove_node::workflow().run(&Context::new(host, Selection::default(), input)).await
}
