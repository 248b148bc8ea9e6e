//! The API server, controller manager and scheduler of a joining node, and its marks.

use anyhow::Result;
use serde_json::Value;

use super::Join;
use crate::health::ComponentWatch;
use crate::static_pods::{self, Component, NodeFacts};
use crate::workflow::Context;
use crate::{node, tokens};

pub async fn write_manifests(context: &Context<Join>) -> Result<()> {
    let keeps = context.keeps_what_exists().await?;
    for component in [Component::ApiServer, Component::ControllerManager, Component::Scheduler] {
        if !(keeps && context.host.exists(component.manifest_path())) {
            write(context, component, &render(context, component, None).await?)?;
        }
    }
    Ok(())
}

pub async fn render(
    context: &Context<Join>,
    component: Component,
    etcd_members: Option<Vec<(String, String)>>,
) -> Result<Value> {
    let (cluster, local) = (&context.settings().await?.cluster, context.local_endpoint()?);
    let facts = NodeFacts::observe(&context.host, cluster, context.node_name(), local);
    let facts = NodeFacts { etcd_members, ..facts };
    static_pods::render(component, cluster, &facts, &context.input.patches)
}

pub fn write(context: &Context<Join>, component: Component, manifest: &Value) -> Result<()> {
    context.remember(|record| {
        record.manifests.insert(component.name().to_owned(), manifest.clone());
    })?;
    let changed = static_pods::write(&context.host, component, manifest)?;
    let state = if changed { "is written" } else { "is already right" };
    context.events.step(format!("{} {state}", component.manifest_path().display()));
    Ok(())
}

pub async fn mark(context: &Context<Join>) -> Result<()> {
    let (api, config) = (context.admin().await?, &context.input.config);
    let limit = config.timeouts.kubernetes_api_call;
    let node = node::await_registration(&context.host, &api, context.node_name(), limit).await?;
    // The operator may have lifted the taint since, to run workloads here.
    if context.keeps_what_exists().await? && node::is_marked(&node) {
        return Ok(());
    }
    // An older kubeadm may have made the cluster without the binding that this API server needs.
    let version = &context.settings().await?.cluster.kubernetes_version;
    tokens::allow_kubelet_client(&api, version).await?;
    node::mark_control_plane(&api, &config.node_registration).await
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
