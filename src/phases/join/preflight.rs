//! The `preflight` phase: first what needs no cluster, then what does.

use std::path::Path;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;

use super::Join;
use super::input::{Access, Settings};
use crate::addons::kube_proxy;
use crate::error::{Code, Failure};
use crate::host::paths;
use crate::phases::Stage;
use crate::preflight::{Checks, Occupancy};
use crate::workflow::Context;
use crate::{kubelet, node};

pub async fn run(context: &Context<Join>) -> Result<()> {
    let Join { config, patches, stage, .. } = &context.input;
    let (host, registration) = (&context.host, &config.node_registration);
    context.events.step(format!("{} is to join as a worker", registration.name));

    let mut checks = Checks::new(host, &registration.ignore_preflight_errors);
    checks.node(registration, stage.occupancy()).await;
    let server =
        config.discovery.bootstrap_token.as_ref().map(|token| token.api_server_endpoint.url());
    // A bootstrap kubeconfig is no obstacle: ours takes its place.
    checks.joining(registration, server.as_deref(), Occupancy::Ours).await;
    checks.finish()?;

    let (access, ca) = (context.access().await?, context.cluster_ca().await?);
    let Settings { cluster, kubelet } = context.settings().await?;
    checks.cluster_ca(&config.ca_cert_path, &ca);
    checks.cluster_ca(kubelet::client_ca_file(kubelet), &ca);
    let earlier = host.kubeconfig_as_written(paths::KUBELET_KUBECONFIG).ok().flatten();
    if !access.is_member && earlier.is_some_and(|earlier| earlier.ca().ok().flatten() != Some(ca)) {
        checks.file_available(Path::new(paths::KUBELET_KUBECONFIG));
    }
    checks.kubelet(registration, cluster, &kubelet::patched(kubelet.clone(), patches)?).await;
    checks.finish()?;

    if access.is_member {
        return refuse_another_identity(context);
    }
    check_name(context, access).await?;
    if *stage != Stage::Finished {
        kube_proxy::check_for_join(&access.cluster, !cluster.proxy.disabled).await?;
    }
    Ok(())
}

fn refuse_another_identity(context: &Context<Join>) -> Result<()> {
    let (host, wanted) = (&context.host, context.node_name());
    let message = match node::name(host)? {
        Some(name) if name != wanted => format!("this node has joined as {name}, not as {wanted}"),
        _ if node::is_control_plane(host) => {
            "this node is a control-plane node, not a worker".to_owned()
        }
        _ => return Ok(()),
    };
    Err(Failure::new(Code::NodeInUse, message)
        .next_step("to change that, reset the node first")
        .into())
}

/// Two kubelets under one name would fight over the Node and run each other's Pods.
async fn check_name(context: &Context<Join>, access: &Access) -> Result<()> {
    let name = context.node_name();
    let Some(existing) = access.cluster.get::<Node>("", name).await? else { return Ok(()) };
    if node::is_ready(&existing) && !node::is_this_machine(&context.host, &existing)? {
        let message = format!(
            "the name {name} belongs to another machine, which is Ready{}",
            node::whereabouts(&existing)
        );
        let step = format!(
            "choose another with --node-name, or if that machine is gone, `kubectl delete node {name}`"
        );
        return Err(Failure::new(Code::NodeInUse, message).next_step(step).into());
    }
    if node::is_marked(&existing) {
        let message = format!(
            "Node {name} was a control-plane node, and a worker may not take that label and taint off"
        );
        let step = format!("run `kubectl delete node {name}`, then this command again");
        return Err(Failure::new(Code::NodeInUse, message).next_step(step).into());
    }
    Ok(())
}
