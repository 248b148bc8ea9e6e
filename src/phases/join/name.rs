//! One machine for each name. Two kubelets would fight over the Node and run each other's Pods.

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Node;

use super::Join;
use crate::cluster::nodes;
use crate::components::kubelet;
use crate::io::host::paths;
use crate::io::kube::Cluster;
use crate::node::record::Record;
use crate::phases::Setup;
use crate::report::error::{Code, Failure};
use crate::workflow::Context;

pub async fn check(context: &Context<Join>) -> Result<()> {
    let (name, Some(existing)) = (context.node_name(), existing(context).await?) else {
        return Ok(());
    };
    if is_anothers(context, &existing)? {
        let message = format!(
            "the name {name} belongs to another machine, which is alive{}",
            nodes::whereabouts(&existing)
        );
        let step = "choose another with --node-name. If that machine is gone, run this again in a minute, when the cluster has noticed";
        bail!(Failure::new(Code::NodeInUse, message).next_step(step));
    }
    if nodes::is_marked(&existing) && !context.is_control_plane() {
        let message = format!(
            "Node {name} was a control-plane node, and a worker may not take that label and taint off"
        );
        let step = format!(
            "run `kubestrap node remove {name}` on a control-plane node, then this command again"
        );
        bail!(Failure::new(Code::NodeInUse, message).next_step(step));
    }
    Ok(())
}

/// To be asked before this machine's kubelet starts, which makes any Node look like its own.
pub async fn replaceable_claim(context: &Context<Join>) -> Result<Option<String>> {
    let Some(existing) = existing(context).await? else { return Ok(None) };
    Ok(nodes::claim_on(&existing)
        .filter(|_| is_anothers(context, &existing).is_ok_and(|it| !it))
        .cloned())
}

/// `cluster` has the kubelet's own credentials. A machine that comes second gives them up.
pub async fn claim(context: &Context<Join>, cluster: &Cluster) -> Result<()> {
    let (host, name) = (&context.host, context.node_name());
    let Some(own) = context.cluster_side().await? else { return Ok(()) };
    // A node that is in use keeps its credentials, whatever its address has become.
    if context.input.setup == Setup::Finished {
        return Ok(());
    }
    let (replaced, addresses) = (Record::load(host)?.replaced_claim, host.addresses()?);
    let owner = nodes::claim(cluster, name, own, replaced.as_ref()).await?;
    let is_own = |claim: &String| addresses.iter().any(|address| address.to_string() == *claim);
    let Some(owner) = owner.filter(|claim| !is_own(claim)) else { return Ok(()) };
    host.stop_service(kubelet::UNIT).await?;
    host.remove(paths::KUBELET_KUBECONFIG)?;
    host.remove(kubelet::own_certificate(host)?)?;
    let message = format!(
        "the name {name} belongs to another machine, at {owner}, which joined first; this machine's kubelet is stopped"
    );
    bail!(Failure::new(Code::NodeInUse, message).next_step(
        "run `kubestrap reset --force` here, and join with another host name or --node-name"
    ))
}

async fn existing(context: &Context<Join>) -> Result<Option<Node>> {
    context.access().await?.cluster.get("", context.node_name()).await
}

/// One that has just joined is not Ready yet, and lives all the same.
fn is_anothers(context: &Context<Join>, existing: &Node) -> Result<bool> {
    Ok(!nodes::is_lost(existing) && !nodes::is_this_machine(&context.host, existing)?)
}
