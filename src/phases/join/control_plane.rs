//! The API server, controller manager and scheduler of a joining node, and its marks.

use anyhow::Result;
use serde_json::Value;

use super::Join;
use crate::cluster::encryption;
use crate::cluster::nodes;
use crate::cluster::tokens;
use crate::components::static_pods::{self, Component, NodeFacts};
use crate::node::health::ComponentWatch;
use crate::node::snapshot_timer;
use crate::node::virtual_ip::VirtualIp;
use crate::phases::Setup;
use crate::phases::manifest::Manifest;
use crate::workflow::Context;

pub async fn write_manifests(context: &Context<Join>) -> Result<()> {
    let (host, keeps) = (&context.host, context.keeps_what_exists().await?);
    for component in [Component::ApiServer, Component::ControllerManager, Component::Scheduler] {
        if keeps && host.exists(component.manifest_path()) {
            continue;
        }
        let rendered = render(context, component, None).await?;
        if context.input.setup == Setup::Finished {
            let (cluster, facts) = (&context.settings().await?.cluster, facts(context).await?);
            let manifest = Manifest::over_live(
                host,
                component,
                cluster,
                &facts,
                rendered,
                &context.input.backup,
            );
            write(context, &manifest.await?)?;
            continue;
        }
        if component == Component::ApiServer {
            encryption::require_readable_data(host, None, &rendered).await?;
        }
        write(context, &Manifest::new(host, component, rendered))?;
    }
    Ok(())
}

async fn facts(context: &Context<Join>) -> Result<NodeFacts> {
    let (cluster, local) = (&context.settings().await?.cluster, context.local_endpoint()?);
    let facts = NodeFacts::observe(&context.host, cluster, context.node_name(), local);
    Ok(facts.with_timeouts(&context.input.config.timeouts))
}

pub async fn render(
    context: &Context<Join>,
    component: Component,
    etcd_members: Option<Vec<(String, String)>>,
) -> Result<Value> {
    let facts = NodeFacts { etcd_members, ..facts(context).await? };
    static_pods::render(
        component,
        &context.settings().await?.cluster,
        &facts,
        &context.input.patches,
    )
}

pub fn write(context: &Context<Join>, manifest: &Manifest) -> Result<()> {
    context.save_state(|record| manifest.note_in(record))?;
    manifest.write(&context.host)
}

pub async fn mark(context: &Context<Join>) -> Result<()> {
    let (api, config) = (context.admin().await?, &context.input.config);
    let limit = config.timeouts.kubernetes_api_call;
    let node = nodes::await_registration(&context.host, &api, context.node_name(), limit).await?;
    // The operator may have lifted the taint since, to run workloads here.
    if context.keeps_what_exists().await? && nodes::is_marked(&node) {
        return Ok(());
    }
    // An older kubeadm may have made the cluster without the binding that this API server needs.
    let version = &context.settings().await?.cluster.kubernetes_version;
    tokens::allow_kubelet_client(&api, version).await?;
    if context.input.setup != Setup::Finished {
        encryption::announce_first_keys(&context.host).await?;
    }
    nodes::mark_control_plane(&api, &config.node_registration, &[]).await
}

pub async fn watch<'a>(
    context: &'a Context<Join>,
    components: &[Component],
) -> Result<ComponentWatch<'a>> {
    let socket = &context.input.config.node_registration.cri_socket;
    ComponentWatch::new(&context.host, socket, components, &context.admin_kubeconfig()?).await
}

pub async fn await_health(context: &Context<Join>, components: &[Component]) -> Result<()> {
    let limit = context.input.config.timeouts.control_plane_component_health_check;
    watch(context, components).await?.until_healthy(limit).await
}

/// `None` unless the cluster lists that addon. Fails if this node could not hold the address.
pub async fn virtual_ip(context: &Context<Join>) -> Result<Option<VirtualIp>> {
    let Some(endpoint) = context.settings().await?.cluster.virtual_ip() else { return Ok(None) };
    VirtualIp::plan(&context.host, endpoint, context.local_endpoint()?).map(Some)
}

pub async fn start_keepalived(context: &Context<Join>) -> Result<()> {
    match virtual_ip(context).await? {
        Some(virtual_ip) => virtual_ip.install(&context.host).await,
        None => Ok(()),
    }
}

pub async fn schedule_snapshots(context: &Context<Join>) -> Result<()> {
    snapshot_timer::bring_in_line(
        &context.host,
        context.settings().await?.cluster.snapshots.as_ref(),
    )
    .await
}
