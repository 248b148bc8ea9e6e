//! `node drain` and `node uncordon`: taking a node out of service for a while, and back into it.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Node;
use schemars::JsonSchema;
use serde::Serialize;

use crate::cluster::{access, nodes, operation_lease};
use crate::config::Timeouts;
use crate::config::release::Version;
use crate::io::host::Host;
use crate::io::kube::Cluster;
use crate::io::wait::{PollResult, Wait};
use crate::node;
use crate::report::error::{Code, Failure};
use crate::report::result::CommandResult;
use crate::workflow::{CommandInput, Phase, Workflow};

pub struct Maintenance {
    pub name: String,
    pub cluster: Cluster,
    pub limit: Duration,
    pub allowed_losses: nodes::Losses,
    /// The node goes back into service only with this kubelet.
    pub kubelet: Option<Version>,
    /// A drain marks its cordon with it, and only a cordon with that mark is lifted.
    pub owner: Option<String>,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MaintenanceResult {
    node: String,
    /// Whether the node is cordoned now. Null if the command did not get that far.
    cordoned: Option<bool>,
    /// What a drain loses, because it was allowed to, as lines for people.
    losses: Vec<String>,
}

impl CommandResult for MaintenanceResult {
    fn text(&self) -> Option<String> {
        let state = if self.cordoned? { "is drained" } else { "takes Pods again" };
        Some(format!("{} {state}.", self.node))
    }
}

impl CommandInput for Maintenance {
    type Result = MaintenanceResult;

    fn begin(context: &Context) -> Result<()> {
        context.result().node.clone_from(&context.input.name);
        Ok(())
    }
}

type Context = crate::workflow::Context<Maintenance>;

pub fn drain_workflow() -> Workflow<Maintenance> {
    Workflow::new(vec![Phase::new("drain", "Cordon the node, and evict its Pods", drain)])
}

pub fn uncordon_workflow() -> Workflow<Maintenance> {
    Workflow::new(vec![Phase::new(
        "uncordon",
        "Wait until the node is Ready, and uncordon it",
        uncordon,
    )])
}

async fn find(context: &Context) -> Result<Node> {
    let Maintenance { name, cluster, .. } = &context.input;
    let missing = || Failure::new(Code::Preflight, format!("there is no Node {name}"));
    Ok(cluster.get::<Node>("", name).await?.ok_or_else(missing)?)
}

async fn drain(context: &Context) -> Result<()> {
    let Maintenance { name, cluster, limit, allowed_losses, owner, .. } = &context.input;
    find(context).await?;
    let losses = nodes::refuse_losses(cluster, name, *allowed_losses).await?;
    context.result().losses = losses;
    if !nodes::drain(cluster, name, owner.as_deref(), *allowed_losses, *limit).await? {
        let message = format!("the kubelet of {name} is not alive, so its Pods may still run");
        bail!(Failure::new(Code::Failed, message).next_step("run `kubestrap doctor` there"));
    }
    context.note_done(|result| result.cordoned = Some(true));
    Ok(())
}

async fn uncordon(context: &Context) -> Result<()> {
    let Maintenance { name, cluster, limit, kubelet, owner, .. } = &context.input;
    find(context).await?;
    let poll = async || {
        let node = find(context).await?;
        let info = node.status.as_ref().and_then(|status| status.node_info.as_ref());
        let running = info.map_or("unknown", |info| &info.kubelet_version);
        let is_running = |wanted: &Version| {
            running.parse().is_ok_and(|it: Version| it.upstream() == wanted.upstream())
        };
        Ok(match kubelet {
            Some(wanted) if !is_running(wanted) => {
                PollResult::pending(format!("its kubelet is {running}, not {wanted}"))
            }
            _ if !nodes::is_ready(&node) => PollResult::pending("it is not Ready"),
            _ => PollResult::Ready(()),
        })
    };
    Wait::new(&context.events, format!("Node {name}"), *limit)
        .next_step("check its kubelet with `kubestrap doctor` there, and run this again")
        .until_in_effect(poll)
        .await?;
    let node = find(context).await?;
    if owner.is_some()
        && nodes::Cordon::of(&node).is_some()
        && nodes::cordon_owner(&node) != owner.as_deref()
    {
        context.events.note(format!("{name} stays cordoned, since someone else has cordoned it"));
        context.result().cordoned = Some(true);
        return Ok(());
    }
    nodes::uncordon(cluster, name).await?;
    context.note_done(|result| result.cordoned = Some(false));
    Ok(())
}

/// `given` is the path of `--kubeconfig`.
pub async fn connect(host: &Host, given: Option<&Path>) -> Result<Cluster> {
    if given.is_none() {
        node::require_control_plane(host, "run this as root on one, or pass --kubeconfig")?;
    }
    operation_lease::refuse_if_anothers(host).await?;
    host.connect(&access::kubeconfig(host, given)?, Timeouts::default().kubernetes_api_call).await
}
