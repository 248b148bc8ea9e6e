//! `node remove`: taking another node out of the cluster, whether or not its machine still exists.

use std::time::Duration;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Node;
use serde_json::json;
use tokio::sync::OnceCell;

use crate::cluster::Cluster;
use crate::config::nearest;
use crate::error::{Code, Failure};
use crate::etcd::{self, Etcd, Member, MemberHealth, Standing};
use crate::upgrade::skew;
use crate::wait::{Seen, Wait};
use crate::workflow::{Phase, Workflow};
use crate::{node, stored_config};

/// etcd removes a member only once the rest have been connected for five seconds.
const LONGEST_REMOVAL: Duration = Duration::from_secs(60);

pub struct RemoveNode {
    /// Of the Node, or the name or id of an etcd member.
    pub name: String,
    pub own_name: String,
    pub drains: bool,
    pub drain_limit: Duration,
    pub is_confirmed: bool,
    pub cluster: Cluster,
    /// `None` where etcd is external.
    pub etcd: Option<Etcd>,
    pub found: OnceCell<Found>,
}

pub struct Found {
    node: Option<Node>,
    member: Option<Member>,
}

type Context = crate::workflow::Context<RemoveNode>;

pub fn workflow() -> Workflow<RemoveNode> {
    Workflow::new(vec![
        Phase::new("preflight", "Find the node, check etcd's quorum, and ask", preflight),
        Phase::new("drain", "Evict its Pods, if it is alive", drain)
            .unless(|context| (!context.input.drains).then_some("as asked")),
        Phase::new("remove-etcd-member", "Take its member out of etcd", remove_member),
        Phase::new("delete-node", "Delete its Node", delete_node),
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
            let urls: Vec<_> = node
                .iter()
                .flat_map(node::internal_addresses)
                .map(crate::static_pods::peer_url)
                .collect();
            let is_named = |it: &&Member| {
                it.name.eq_ignore_ascii_case(name) || format!("{:x}", it.id) == *name
            };
            let mut member = members.iter().find(is_named);
            // etcd may know it by another name, unless that is the name of its successor at this address.
            if let (None, Some(there)) = (
                member,
                members.iter().find(|it| it.peer_urls.iter().any(|url| urls.contains(url))),
            ) {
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
    let (RemoveNode { name, cluster, etcd, .. }, Found { node, member }) =
        (&context.input, context.found().await?);
    if *name == context.input.own_name
        || etcd.iter().zip(member).any(|(etcd, member)| etcd.is_local(member))
    {
        bail!(
            Failure::new(Code::Usage, format!("{name} is this node"))
                .next_step("run this on another control-plane node, or `kubestrap reset` here")
        );
    }
    context.events.facts(json!({"node": name, "found": node.is_some() || member.is_some(), "etcdMember": member.as_ref().map(|it| format!("{:x}", it.id))}));
    let mut steps = Vec::new();
    if let Some(node) = node {
        warn_of_losses(context, node).await?;
        steps.extend((context.input.drains && !node::is_lost(node)).then(|| "drain it".to_owned()));
    }
    if let (Some(etcd), Some(member)) = (etcd, member) {
        obstacle(&etcd.health().await?, member).map_or(Ok(()), |it| Err(costs_quorum(&it)))?;
        steps.push(format!("remove etcd member {member}"));
    } else if etcd.is_some() && node.as_ref().is_some_and(node::is_marked) {
        context
            .events
            .note(format!("etcd has no member called {name}; `kubestrap etcd members` lists them"));
    }
    steps.extend(node.is_some().then(|| "delete its Node".to_owned()));
    if steps.is_empty() {
        let names =
            cluster.list_as("", &[], |node: Node| node.metadata.name.unwrap_or_default()).await?;
        let hint = nearest(name, names.iter().map(String::as_str))
            .map(|it| format!("; did you mean {it}?"))
            .unwrap_or(format!(
                "; the Nodes are {}",
                skew::some_of(names.iter().map(String::as_str)).unwrap_or_default()
            ));
        context.events.warn("node-not-found", format!("there is no Node and no etcd member called {name}, so nothing is left to remove{hint}"));
        return Ok(());
    }
    Ok(context.confirm(
        format!("Remove {name}: {}", steps.join(", ")),
        "--yes",
        context.input.is_confirmed,
    )?)
}

async fn warn_of_losses(context: &Context, node: &Node) -> Result<()> {
    let RemoveNode { name, cluster, .. } = &context.input;
    let tenants = node::tenants(cluster, name).await?;
    let unmanaged: Vec<_> =
        tenants.iter().filter(|it| it.is_unmanaged).map(ToString::to_string).collect();
    if !unmanaged.is_empty() {
        context.events.warn(
            "unmanaged-pods",
            format!("no controller will make these Pods again: {}", unmanaged.join(", ")),
        );
    }
    let endpoint = stored_config::load(cluster).await.ok().and_then(|it| it.control_plane_endpoint);
    if endpoint.is_some_and(|it| {
        node::internal_addresses(node).any(|address| address.to_string() == it.host.to_string())
    }) {
        context.events.warn("endpoint-removed", format!("controlPlaneEndpoint is an address of {name}: workers reach the cluster only while something serves there"));
    }
    Ok(())
}

/// Why the member may not go, if it may not.
fn obstacle(health: &[MemberHealth], member: &Member) -> Option<String> {
    let is_leaving = |it: &MemberHealth| it.member.id == member.id;
    let ailing = health.iter().filter_map(|it| {
        Some(format!("\netcd member {} is not healthy: {}", it.member, it.status.as_ref().err()?))
    });
    let ailing: String = ailing.collect();
    match etcd::standing(health, is_leaving) {
        Standing::Indispensable => Some(format!(
            "without {}, etcd would lose its quorum and the cluster would stop:{ailing}",
            member.handle()
        )),
        Standing::NoQuorum => Some(format!("etcd has no quorum to remove a member with:{ailing}")),
        Standing::Free | Standing::Removable { .. } => None,
    }
}

fn costs_quorum(message: &str) -> Failure {
    Failure::new(Code::Preflight, message).next_step("bring the unhealthy members back, or remove them first; with no quorum left, `kubestrap etcd restore` a snapshot")
}

async fn drain(context: &Context) -> Result<()> {
    let RemoveNode { name, cluster, drain_limit, .. } = &context.input;
    let Some(node) = &context.found().await?.node else { return Ok(()) };
    context.events.step(
        match !node::is_lost(node) && node::drain(cluster, name, *drain_limit).await? {
            true => format!("{name} is cordoned, and has no Pods left to move"),
            false => format!("the kubelet of {name} is not alive, so its Pods are not waited for"),
        },
    );
    Ok(())
}

async fn remove_member(context: &Context) -> Result<()> {
    let RemoveNode { name, own_name, cluster, etcd, .. } = &context.input;
    let (Some(etcd), Some(member)) = (etcd, &context.found().await?.member) else { return Ok(()) };
    if context.host.is_dry_run() {
        context.events.step(format!("would remove etcd member {member}"));
        return Ok(());
    }
    // A machine that died in its turn would hold it for a long time.
    let is_down = |it: &MemberHealth| it.member.id == member.id && it.status.is_err();
    if etcd.health().await?.iter().any(is_down) {
        cluster.end_turn(name).await?;
    }
    cluster.take_turn(own_name, 5 * LONGEST_REMOVAL).await?;
    let look = async || {
        let health = etcd.health().await?;
        if health.iter().all(|it| it.member.id != member.id) {
            return Ok(Seen::Ready(()));
        }
        Ok(match obstacle(&health, member) {
            Some(obstacle) => Seen::Pending(obstacle),
            None => Seen::for_now(etcd.remove(&health, member).await),
        })
    };
    let outcome =
        Wait::new(&context.events, "etcd to let the member go", LONGEST_REMOVAL).until(look).await;
    cluster.end_turn_or_warn(own_name).await;
    outcome.inspect(|()| context.events.step(format!("removed etcd member {member}")))
}

async fn delete_node(context: &Context) -> Result<()> {
    let (RemoveNode { name, cluster, .. }, found) = (&context.input, context.found().await?);
    cluster.delete::<Node>("", name).await?;
    if !context.host.is_dry_run() && (found.node.is_some() || found.member.is_some()) {
        context.events.output(format!(
            "{name} is out of the cluster. If its machine still exists, run `kubestrap reset` there: its credentials are still valid."
        ));
    }
    Ok(())
}
