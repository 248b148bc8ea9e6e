//! Storing the configuration, and showing what is stored.

use anyhow::{Result, bail};

use super::Context;
use crate::cluster::addons::kube_proxy;
use crate::cluster::kubelets;
use crate::cluster::live_config::LiveConfig;
use crate::cluster::stored_config::{self, ListSource};
use crate::cluster::versions::Survey;
use crate::components::component_config::without_fillers;
use crate::components::kubelet;
use crate::config::{Addon, Document, Kind, yaml};
use crate::report::error::{Code, Failure};

/// The cluster's configuration as a file for `reconfigure`, which would change nothing.
pub async fn view(current: &LiveConfig) -> Result<String> {
    if !current.is_admin {
        bail!(
            Failure::new(Code::Usage, "a worker may not read all of the configuration")
                .next_step("run this on a control-plane node, or pass --kubeconfig")
        );
    }
    let (config, list) = (&current.config, stored_config::addon_list(&current.cluster).await?);
    let mut cluster = config.cluster.without_addon_list();
    cluster.addons = Some(list.addons.iter().map(Addon::from).collect());
    let mut components = vec![kubelet::cluster_configuration(config)];
    components.extend(config.kube_proxy.is_some().then(|| kube_proxy::configuration(config)));
    let mut documents = vec![cluster.to_yaml()?];
    for document in &components {
        documents.push(yaml::to_string(&without_fillers(document))?);
    }
    Ok(documents.join("---\n"))
}

pub async fn upload(context: &Context) -> Result<()> {
    let (cluster, settings) = (&context.input.cluster, &context.plan().await?.settings);
    if settings.is_empty() {
        return Ok(());
    }
    let mut config = context.target().clone();
    // The next phase sees to the list, and to the settings of a kube-proxy that runs.
    config.cluster = config.cluster.without_addon_list();
    if changes(context, Kind::Kubelet).await? {
        kubelets::upload(cluster, &kubelet::cluster_configuration(&config)).await?;
    }
    if !changes(context, Kind::KubeProxy).await? || context.plan().await?.addons.has_proxy_settings
    {
        config.kube_proxy = None;
    }
    stored_config::keep_as_earlier(cluster).await?;
    stored_config::upload(cluster, &config, ListSource::User).await?;
    context.events.step(format!("the configuration is in {}", stored_config::ORIGIN));
    super::this_node::record_settings(context).await
}

async fn changes(context: &Context, kind: Kind) -> Result<bool> {
    Ok(context.plan().await?.settings.iter().any(|it| it.path.starts_with(kind.name())))
}

/// The other nodes that the new settings concern.
pub async fn nodes_to_follow(context: &Context) -> Result<Vec<String>> {
    let settings = &context.plan().await?.settings;
    let of_components =
        ["apiServer", "controllerManager", "scheduler", "etcd", "imageRepository", "snapshots"];
    let is_for_control_planes =
        settings.iter().any(|it| of_components.iter().any(|field| it.path.starts_with(field)));
    let is_for_all = changes(context, Kind::Kubelet).await?;
    if !is_for_all && !is_for_control_planes {
        return Ok(Vec::new());
    }
    let nodes = Survey::take(&context.input.cluster).await?.nodes.into_iter();
    let others = nodes
        .filter(|node| node.name != context.node_name() && (is_for_all || node.is_control_plane));
    Ok(others.map(|node| node.name).collect())
}
