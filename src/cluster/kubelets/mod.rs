//! What the cluster keeps about its kubelets, and bringing a node's files in line with it.

pub mod approval;
pub mod renewal;
pub mod serving;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use serde_json::{Map, Value};

use crate::cluster::{config_maps, rbac};
use crate::components::component_config;
use crate::components::kubelet::{FileUpgrade, ROTATION, Written};
use crate::config::release::FeatureGate;
use crate::config::{ClusterConfiguration, NodeRegistration, yaml};
use crate::io::host::Host;
use crate::io::kube::{Cluster, ResourceExt, SYSTEM, meta};
use crate::io::wait::{PollResult, Wait};
use crate::report::error::{Code, Failure};
use crate::report::redaction::Redaction;

pub use serving::warn_of_approval;

pub const ORIGIN: &str = "ConfigMap kube-system/kubelet-config";
const CONFIG_MAP: &str = "kubelet-config";
const KEY: &str = "kubelet";
const EARLIER_KEY: &str = "earlierSettings";
const EARLIER_KEPT: usize = 10;
const CRI_SOCKET_ANNOTATION: &str = "kubeadm.alpha.kubernetes.io/cri-socket";

/// Stores the document where joining nodes can read it.
pub async fn upload(cluster: &Cluster, document: &Map<String, Value>) -> Result<()> {
    let mut data = BTreeMap::from([(KEY.to_owned(), yaml::to_string(document)?)]);
    let mut earlier = earlier_settings(cluster).await?;
    if let Some(text) = stored_text(cluster).await?
        && let Some(replaced) =
            component_config::parse(ORIGIN, &text).ok().filter(|it| it != document)
    {
        let mut replaced = component_config::without_fillers(&replaced).into();
        Redaction::default().apply(&mut replaced);
        earlier.insert(0, replaced);
    }
    earlier.truncate(EARLIER_KEPT);
    if !earlier.is_empty() {
        data.insert(EARLIER_KEY.to_owned(), serde_json::to_string(&earlier)?);
    }
    let metadata = meta(SYSTEM, CONFIG_MAP);
    cluster.ensure(&ConfigMap { metadata, data: Some(data), ..Default::default() }).await?;
    rbac::grant(cluster, permissions()).await
}

pub fn permissions() -> (Role, RoleBinding) {
    let readers = vec![rbac::group(rbac::NODES_GROUP), rbac::group(rbac::NODE_TOKEN_GROUP)];
    rbac::reader(SYSTEM, "kubeadm:kubelet-config", "configmaps", CONFIG_MAP, readers)
}

/// The documents that have been replaced, newest first and without their secrets. A node that has no
/// record tells from them which of its settings are no hand edits.
pub async fn earlier_settings(cluster: &Cluster) -> Result<Vec<Value>> {
    let data = config_maps::read(cluster, CONFIG_MAP).await?;
    let text = data.get(EARLIER_KEY).map_or("[]", String::as_str);
    serde_json::from_str(text)
        .with_context(|| format!("cannot read key `{EARLIER_KEY}` of {ORIGIN}"))
}

pub async fn stored_text(cluster: &Cluster) -> Result<Option<String>> {
    Ok(config_maps::read(cluster, CONFIG_MAP).await?.remove(KEY))
}

pub async fn download(cluster: &Cluster) -> Result<Map<String, Value>> {
    let text = stored_text(cluster).await?.ok_or_else(|| {
        Failure::new(Code::Failed, format!("{ORIGIN} is missing, or has no key `{KEY}`"))
            .next_step("run `kubestrap init phase upload-config kubelet` on a control-plane node")
    })?;
    let mut document = component_config::parse(ORIGIN, &text)?;
    if document.insert(ROTATION.to_owned(), true.into()).is_some_and(|stored| stored == false) {
        let message = format!(
            "{ORIGIN} turns {ROTATION} off, and this node gets it on; only a `kubeletconfiguration` patch turns it off"
        );
        cluster.events().warn("configuration", message);
    }
    Ok(document)
}

/// Annotates the Node, once it has registered, on the minors where kubeadm looks for the socket there.
pub async fn record_cri_socket(
    cluster: &Cluster,
    config: &ClusterConfiguration,
    node: &NodeRegistration,
) -> Result<()> {
    if config.feature_enabled(FeatureGate::NodeLocalCriSocket) {
        return Ok(());
    }
    let (name, socket) = (&node.name, node.cri_socket.to_string());
    if cluster.is_dry_run() {
        let annotation = format!("{CRI_SOCKET_ANNOTATION}={socket}");
        cluster.events().step(format!("would annotate Node {name} with {annotation}"));
        return Ok(());
    }
    let annotate = |node: &mut Node| {
        node.annotations_mut().insert(CRI_SOCKET_ANNOTATION.to_owned(), socket.clone());
        Ok(())
    };
    let poll = async || {
        let node = cluster.modify("", name, annotate).await?;
        Ok(PollResult::ready_if(node.is_some(), "there is no such Node"))
    };
    Wait::new(cluster.events(), format!("Node {name} to register"), cluster.timeout())
        .next_step("see why the kubelet does not register: journalctl -u kubelet")
        .until(poll)
        .await
}

pub async fn upgrade_node(
    host: &Host,
    cluster: &Cluster,
    name: &str,
    files: &FileUpgrade<'_>,
) -> Result<Written> {
    let node = cluster.get::<Node>("", name).await?;
    let annotated = node.and_then(|node| node.metadata.annotations?.remove(CRI_SOCKET_ANNOTATION));
    let (written, socket) =
        files.write(host, &download(cluster).await?, annotated.as_deref()).await?;
    let is_socket_local = files.target.feature_enabled(FeatureGate::NodeLocalCriSocket);
    let annotate = |node: &mut Node| {
        if !is_socket_local {
            node.annotations_mut().entry(CRI_SOCKET_ANNOTATION.into()).or_insert(socket.clone());
        } else if let Some(annotations) = &mut node.metadata.annotations {
            annotations.remove(CRI_SOCKET_ANNOTATION);
        }
        Ok(())
    };
    cluster.modify("", name, annotate).await?;
    Ok(written)
}
