//! Giving one node the cluster's kubelet settings for a new version.

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;

use super::config_map::{CRI_SOCKET_ANNOTATION, download};
use crate::components::kubelet::{FileUpgrade, Written};
use crate::config::release::FeatureGate;
use crate::io::host::Host;
use crate::io::kube::Cluster;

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
    annotate(cluster, name, (!is_socket_local).then_some(&socket)).await?;
    Ok(written)
}

async fn annotate(cluster: &Cluster, node_name: &str, socket: Option<&String>) -> Result<()> {
    let edit = |node: &mut Node| {
        match (socket, &mut node.metadata.annotations) {
            (Some(socket), annotations) => {
                let entry = annotations.get_or_insert_default().entry(CRI_SOCKET_ANNOTATION.into());
                entry.or_insert_with(|| socket.clone());
            }
            (None, Some(annotations)) => drop(annotations.remove(CRI_SOCKET_ANNOTATION)),
            (None, None) => {}
        }
        Ok(())
    };
    cluster.modify("", node_name, edit).await.map(drop)
}
