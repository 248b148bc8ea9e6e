//! `node`.

pub mod drain;
pub mod label;
pub mod prepare;
pub mod remove;
pub mod set_address;
pub mod status;
pub mod uncordon;

use anyhow::Result;
use clap::Command;

use super::Invocation;
use super::flag::{Flag, group};
use crate::cluster::nodes;
use crate::config::Duration;
use crate::phases::maintenance::{self, Maintenance};
use crate::report::error::{Code, Failure};
use crate::workflow::{Context, Workflow};

const DELETE_EMPTY_DIR_DATA: Flag = Flag::switch(
    "delete-emptydir-data",
    "Also evict Pods with an emptyDir volume, whose data is lost",
);
const DELETE_UNMANAGED_PODS: Flag = Flag::switch(
    "delete-unmanaged-pods",
    "Also evict Pods without a controller, which nothing recreates",
);
const KEEP_LOCAL_PODS: Flag = Flag::switch(
    "keep-local-pods",
    "Leave Pods with an emptyDir volume or without a controller running, instead of failing",
);
const KUBELET_VERSION: Flag =
    Flag::one("kubelet-version", "VERSION", "First wait until the node's kubelet has this version");
const OWNER: Flag = Flag::one(
    "owner",
    "NAME",
    "Whose cordon it is. With this, uncordon lifts only one that a drain of the same owner has set",
);
const TIMEOUT: Flag = Flag::one("timeout", "DURATION", "How long to wait [default: 5m]");
const USUAL_LIMIT: Duration = Duration::from_mins(5);

pub fn command() -> Command {
    let members = [
        status::command(),
        prepare::command(),
        label::command(),
        drain::command(),
        uncordon::command(),
        set_address::command(),
        remove::command(),
    ];
    group("node", "Inspect, prepare, label, drain, move and remove nodes", members)
}

/// Draining and uncordoning change nothing on this node, so they need no session.
async fn maintain(invocation: &Invocation, workflow: Workflow<Maintenance>) -> Result<()> {
    let name = node_name(invocation)?;
    let limit = invocation.arguments.parsed(TIMEOUT)?.unwrap_or(USUAL_LIMIT);
    let kubelet = invocation.arguments.parsed(KUBELET_VERSION)?;
    let host = invocation.host_or_dry_run()?;
    let input = Maintenance {
        name,
        cluster: maintenance::connect(&host, invocation.kubeconfig()).await?,
        limit: limit.into(),
        allowed_losses: allowed_losses(invocation),
        kubelet,
        owner: invocation.arguments.text(OWNER).map(String::from),
    };
    workflow.run(&Context::new(&host, input)).await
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
