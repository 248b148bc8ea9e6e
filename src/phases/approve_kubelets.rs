//! `certs approve-kubelets`: approves the serving certificates whose names are all listed for their host.

use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Node;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::kubelets::approval;
use crate::cluster::kubelets::serving::{self, ServingRequest};
use crate::cluster::stored_config;
use crate::config::{ClusterConfiguration, InventoryHost, Role};
use crate::io::host::Host;
use crate::io::kube::{Cluster, ResourceExt};
use crate::io::wait::{PollResult, Wait};
use crate::node;
use crate::pki::RequestedNames;
use crate::report::result::CommandResult;
use crate::report::text::some_of;
use crate::workflow::{CommandInput, Phase, Workflow};

/// A controller manager may first have to win its election.
const LONGEST_WAIT: Duration = Duration::from_secs(2 * 60);

pub struct ApproveKubelets {
    pub api: Cluster,
    pub hosts: Vec<InventoryHost>,
    pub waits: bool,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Approvals {
    /// In a dry run, those that would be.
    pub approved: Vec<Decision>,
    /// They go on waiting, for someone who knows better.
    pub refused: Vec<Decision>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    /// The CertificateSigningRequest's name.
    request: String,
    /// Empty if no node has made it.
    node: String,
    /// Why it is not approved.
    reason: Option<String>,
}

impl CommandResult for Approvals {
    fn text(&self) -> Option<String> {
        let nodes = some_of(self.approved.iter().map(|it| it.node.as_str()));
        Some(nodes.map_or("No request can be approved.".to_owned(), |names| {
            format!("The requests of {names} are in order.")
        }))
    }
}

impl CommandInput for ApproveKubelets {
    type Result = Approvals;
}

type Context = crate::workflow::Context<ApproveKubelets>;

pub fn workflow() -> Workflow<ApproveKubelets> {
    Workflow::new(vec![Phase::new(
        "approve",
        "Check each waiting request against the list of hosts, and approve those that fit",
        run,
    )])
}

/// The list for a command that has no Inventory.
pub fn only_this_node(host: &Host) -> Result<Vec<InventoryHost>> {
    let (name, cert_sans) =
        (node::own_name(host)?, host.addresses()?.iter().map(ToString::to_string).collect());
    Ok(vec![InventoryHost {
        address: name.clone(),
        name: Some(name),
        role: Role::ControlPlane,
        cert_sans,
        ..InventoryHost::default()
    }])
}

async fn run(context: &Context) -> Result<()> {
    let cluster = stored_config::load_of_any_release(&context.input.api).await?;
    decide_all(context, &cluster).await?;
    let poll = async || {
        decide_all(context, &cluster).await?;
        let waiting = some_of(uncertified(context).await?.iter().map(String::as_str));
        Ok(waiting.map_or(PollResult::Ready(()), |names| {
            PollResult::Pending(format!("{names} has none"))
        }))
    };
    if !context.input.waits {
        return Ok(());
    }
    Wait::new(&context.events, "the kubelets' serving certificates", LONGEST_WAIT)
        .next_step("see `journalctl -u kubelet` there, and check that port 10250 can be reached")
        .until_in_effect(poll)
        .await
}

async fn decide_all(context: &Context, cluster: &ClusterConfiguration) -> Result<()> {
    let mut requests = serving::waiting_requests(&context.input.api).await?;
    requests.retain(|it| context.result().refused.iter().all(|known| known.request != it.name()));
    for request in requests {
        let (name, node, reason) =
            (request.name(), &request.node, objection(context, cluster, &request));
        let decision =
            Decision { request: name.to_owned(), node: node.clone(), reason: reason.clone() };
        if let Some(reason) = reason {
            let asker = request.object.spec.username.as_deref().unwrap_or_default();
            context.events.warn(
                "request-not-approved",
                format!("{name} of {asker} is not approved, since {reason}"),
            );
            context.result().refused.push(decision);
        } else {
            request.approve(&context.input.api).await?;
            context.events.done(format!("approved {name} of {node}"));
            context.result().approved.push(decision);
        }
    }
    Ok(())
}

fn objection(
    context: &Context,
    cluster: &ClusterConfiguration,
    request: &ServingRequest,
) -> Option<String> {
    let Some(host) = context.host_named(&request.node) else {
        return Some("no listed host has that `name`".to_owned());
    };
    match RequestedNames::parse(&request.object.spec.request.0) {
        Ok(requested) => approval::objection(
            &request.object.spec,
            &requested,
            &approval::names_of(host, cluster),
        ),
        Err(error) => Some(error.to_string()),
    }
}

/// The listed nodes that have no certificate, and can expect one.
async fn uncertified(context: &Context) -> Result<Vec<String>> {
    let Approvals { approved, refused } = context.result().clone();
    let has = |list: &[Decision], name: &str| list.iter().any(|it| it.node == name);
    let expects_one = |name: &str| {
        context.host_named(name).is_some() && (has(&approved, name) || !has(&refused, name))
    };
    let nodes = context
        .input
        .api
        .list_as("", &[], |node: Node| expects_one(&node.name_any()).then_some(node))
        .await?;
    let check = async |node: Node| {
        (!serving::is_certified(&context.host, &node).await).then(|| node.name_any())
    };
    Ok(join_all(nodes.into_iter().flatten().map(check)).await.into_iter().flatten().collect())
}

impl Context {
    fn host_named(&self, name: &str) -> Option<&InventoryHost> {
        self.input
            .hosts
            .iter()
            .find(|it| it.is_present() && it.name.as_ref().unwrap_or(&it.address) == name)
    }
}
