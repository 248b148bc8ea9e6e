//! `node remove`: taking another node out of the cluster, whether or not its machine still exists.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Node;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::OnceCell;

use crate::cluster::{access, nodes, stored_config};
use crate::components::static_pods;
use crate::config::{Endpoint, Timeouts, nearest};
use crate::etcd::{self, Etcd, Member, Membership, Request, Verdict};
use crate::io::host::Host;
use crate::io::kube::Cluster;
use crate::report::error::{Code, Failure};
use crate::report::result::CommandResult;
use crate::report::text::some_of;
use crate::workflow::{CommandInput, Phase, Workflow};

/// etcd removes a member only once the rest have been connected for five seconds.
const LONGEST_REMOVAL: Duration = Duration::from_secs(60);

const LEASE_LENGTH: Duration = Duration::from_secs(5 * 60);
const LONGEST_LOOKUP: Duration = Duration::from_secs(15);
const NO_QUORUM_STEP: &str = "bring the unhealthy members back, or remove them first; \
    with no quorum left, `kubestrap etcd restore` a snapshot";

pub struct RemoveNode {
    /// Of the Node, or the name or id of an etcd member.
    pub name: String,
    pub own_name: String,
    pub drains: bool,
    pub drain_limit: Duration,
    pub allowed_losses: nodes::Losses,
    pub is_confirmed: bool,
    pub allows_endpoint_loss: bool,
    pub endpoint: Option<Endpoint>,
    pub cluster: Cluster,
    /// `None` where etcd is external.
    pub etcd: Option<Etcd>,
    pub found: OnceCell<Found>,
}

pub struct Found {
    node: Option<Node>,
    member: Option<Member>,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RemoveNodeResult {
    node: String,
    /// Whether a Node or an etcd member was left to remove.
    found: Option<bool>,
    /// The id of its etcd member.
    etcd_member: Option<String>,
    #[serde(skip)]
    is_removed: bool,
}

impl CommandResult for RemoveNodeResult {
    fn text(&self) -> Option<String> {
        self.is_removed.then(|| format!(
            "{} is out of the cluster. If its machine still exists, run `kubestrap reset` there: its credentials are still valid.",
            self.node
        ))
    }
}

impl CommandInput for RemoveNode {
    type Result = RemoveNodeResult;

    fn begin(context: &Context) -> Result<()> {
        context.result().node.clone_from(&context.input.name);
        Ok(())
    }
}

type Context = crate::workflow::Context<RemoveNode>;

pub struct Connections {
    pub cluster: Cluster,
    /// `None` where etcd is external.
    pub etcd: Option<Etcd>,
    pub endpoint: Option<Endpoint>,
}

/// `given` is the path of `--kubeconfig`.
pub async fn connect(host: &Host, given: Option<&Path>) -> Result<Connections> {
    etcd::require_quorum(host).await?;
    let kubeconfig = access::kubeconfig(host, given)?;
    let cluster = host.connect(&kubeconfig, Timeouts::default().kubernetes_api_call).await?;
    let stored = stored_config::load_of_any_release(&cluster).await?;
    let etcd = match stored.etcd.local() {
        Some(local) => {
            let announced = etcd::announced_urls(&cluster).await?;
            Some(Etcd::through_any_member(
                host,
                &stored.certificates_dir,
                &local.data_dir,
                announced,
            )?)
        }
        None => None,
    };
    Ok(Connections { cluster, etcd, endpoint: stored.control_plane_endpoint })
}

pub fn workflow() -> Workflow<RemoveNode> {
    Workflow::new(vec![
        Phase::new(
            "preflight",
            "Find the node, check etcd's quorum, and ask for confirmation",
            preflight,
        ),
        Phase::new("drain", "Evict the node's Pods, if its kubelet is alive", drain)
            .unless(|context| (!context.input.drains).then_some("as asked")),
        Phase::new("remove-etcd-member", "Remove the node's etcd member", remove_member),
        Phase::new("delete-node", "Delete the Node object", delete_node),
    ])
}

impl Context {
    async fn found(&self) -> Result<&Found> {
        let RemoveNode { name, cluster, etcd, found, .. } = &self.input;
        let find = async || {
            let node = cluster.get::<Node>("", name).await?;
            let members = match etcd {
                Some(etcd) => etcd.members().await?,
                None => Vec::new(),
            };
            let addresses = node.iter().flat_map(nodes::internal_addresses);
            let urls: Vec<_> = addresses.map(static_pods::peer_url).collect();
            let is_named = |it: &&Member| {
                it.name.eq_ignore_ascii_case(name) || format!("{:x}", it.id) == *name
            };
            let mut member = members.iter().find(is_named);
            // etcd may know it by another name, unless that is the name of its successor at this address.
            let at_its_address =
                members.iter().find(|it| it.peer_urls.iter().any(|url| urls.contains(url)));
            if let (None, Some(there)) = (member, at_its_address) {
                let has_own_node =
                    !there.name.is_empty() && cluster.get::<Node>("", &there.name).await?.is_some();
                member = (!has_own_node).then_some(there);
            }
            anyhow::Ok(Found { member: member.cloned(), node })
        };
        found.get_or_try_init(find).await
    }
}

async fn preflight(context: &Context) -> Result<()> {
    let RemoveNode { name, cluster, etcd, .. } = &context.input;
    let Found { node, member } = context.found().await?;
    if *name == context.input.own_name
        || etcd.iter().zip(member).any(|(etcd, member)| etcd.is_local(member))
    {
        bail!(
            Failure::new(Code::Usage, format!("{name} is this node"))
                .next_step("run this on another control-plane node, or `kubestrap reset` here")
        );
    }
    context.result().found = Some(node.is_some() || member.is_some());
    context.result().etcd_member = member.as_ref().map(|it| format!("{:x}", it.id));
    let mut membership = None;
    if let (Some(etcd), Some(member)) = (etcd, member) {
        let request = Request::Remove(member.id);
        let is_allowed = |it: &Membership| it.may(request) == Verdict::Allowed;
        let observed = etcd.observe_until(&context.events, "etcd's members", is_allowed).await?;
        membership.insert(observed).may(request).require(NO_QUORUM_STEP)?;
    }
    check_endpoint(context).await?;
    let mut steps = Vec::new();
    if let Some(node) = node {
        // Deleting the Node deletes its Pods too, drained or not.
        if !nodes::is_lost(node) {
            nodes::refuse_losses(cluster, name, context.input.allowed_losses).await?;
        }
        if context.input.drains && !nodes::is_lost(node) {
            refuse_to_drain_under_alarm(context, membership).await?;
            steps.push("drain it".to_owned());
        }
    }
    if let Some(member) = member {
        steps.push(format!("remove etcd member {member}"));
    } else if etcd.is_some() && node.as_ref().is_some_and(nodes::is_marked) {
        context
            .events
            .note(format!("etcd has no member called {name}; `kubestrap etcd members` lists them"));
    }
    steps.extend(node.is_some().then(|| "delete its Node".to_owned()));
    if steps.is_empty() {
        let names =
            cluster.list_as("", &[], |node: Node| node.metadata.name.unwrap_or_default()).await?;
        let names = names.iter().map(String::as_str);
        let hint = match nearest(name, names.clone()) {
            Some(near) => format!("; did you mean {near}?"),
            None => format!("; the Nodes are {}", some_of(names).unwrap_or_default()),
        };
        context.events.warn("node-not-found", format!("there is no Node and no etcd member called {name}, so nothing is left to remove{hint}"));
        return Ok(());
    }
    let question = format!("Remove {name}: {}", steps.join(", "));
    Ok(context.confirm(question, "--yes", context.input.is_confirmed)?)
}

async fn refuse_to_drain_under_alarm(
    context: &Context,
    observed: Option<Membership>,
) -> Result<()> {
    let Some(etcd) = &context.input.etcd else { return Ok(()) };
    let membership = match observed {
        Some(membership) => membership,
        None => etcd.observe().await,
    };
    if membership.is_full() {
        bail!(
            Failure::new(
                Code::Preflight,
                "etcd is full (alarm NOSPACE), so no node can be drained"
            )
            .next_step(
                "see `kubestrap doctor`; or pass --drain=false, which leaves its Pods running"
            )
        );
    }
    Ok(())
}

/// Workers and admin.conf reach the cluster only through the endpoint.
async fn check_endpoint(context: &Context) -> Result<()> {
    let RemoveNode { name, endpoint: Some(endpoint), allows_endpoint_loss, .. } = &context.input
    else {
        return Ok(());
    };
    let Found { node, member } = context.found().await?;
    // A worker at that address only runs a load balancer, which does not need its Node.
    let control_plane = node.iter().filter(|node| member.is_some() || nodes::is_marked(node));
    let mut own: Vec<_> = control_plane.flat_map(nodes::internal_addresses).collect();
    own.extend(member.iter().flat_map(Member::addresses));
    let here = context.host.addresses()?;
    own.retain(|address| !here.contains(address));
    if own.is_empty() {
        return Ok(());
    }
    let host = endpoint.host.to_string();
    let addresses = context.host.resolve_within(&host, LONGEST_LOOKUP).await.unwrap_or_default();
    let problem = if addresses.is_empty() {
        format!(
            "controlPlaneEndpoint {host} cannot be resolved here, so it may be an address of {name}"
        )
    } else if addresses.iter().any(|address| own.contains(address)) {
        format!("controlPlaneEndpoint {host} is an address of {name}")
    } else {
        return Ok(());
    };
    let message = format!(
        "{problem}: workers and admin.conf reach the cluster only while an API server answers there"
    );
    if *allows_endpoint_loss {
        context.events.warn("endpoint-removed", message);
        return Ok(());
    }
    bail!(Failure::new(Code::Preflight, message).next_step(
        "first move that name or address to a control-plane node that stays; or pass --allow-endpoint-loss, as when a new machine is to take its address"
    ))
}

async fn drain(context: &Context) -> Result<()> {
    let RemoveNode { name, cluster, drain_limit, allowed_losses, .. } = &context.input;
    let Some(node) = &context.found().await?.node else { return Ok(()) };
    let is_drained = !nodes::is_lost(node)
        && nodes::drain(cluster, name, None, *allowed_losses, *drain_limit).await?;
    context.events.step(match is_drained {
        true => format!("{name} is cordoned, and has no Pods left to move"),
        false => format!("the kubelet of {name} is not alive, so its Pods are not waited for"),
    });
    Ok(())
}

async fn remove_member(context: &Context) -> Result<()> {
    let RemoveNode { name, own_name, cluster, etcd, .. } = &context.input;
    let (Some(etcd), Some(member)) = (etcd, &context.found().await?.member) else { return Ok(()) };
    if context.host.is_dry_run() {
        context.events.step(format!("would remove etcd member {member}"));
        return Ok(());
    }
    let membership = etcd.observe().await;
    let takes_writes = !membership.is_full();
    // A machine that died with the Lease would hold it for a long time.
    if takes_writes && membership.get(member.id).is_some_and(|it| it.status().is_none()) {
        cluster.release_lease(name).await?;
    }
    let removal = async {
        if takes_writes {
            cluster.acquire_lease(own_name, LEASE_LENGTH, LEASE_LENGTH).await?;
        }
        etcd.await_removal(&context.host, member, LONGEST_REMOVAL).await
    };
    let outcome = removal.await;
    if takes_writes {
        let _deferral = context.events.interrupt().defer();
        cluster.release_lease_or_warn(own_name).await;
    }
    outcome
}

async fn delete_node(context: &Context) -> Result<()> {
    let (RemoveNode { name, cluster, .. }, found) = (&context.input, context.found().await?);
    cluster.delete::<Node>("", name).await?;
    context.note_done(|result| result.is_removed = found.node.is_some() || found.member.is_some());
    Ok(())
}
