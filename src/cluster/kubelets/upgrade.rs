//! Giving one node the cluster's kubelet settings for a new version.

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;

use super::config_map::{CRI_SOCKET_ANNOTATION, download};
use crate::components::kubelet::{FileUpgrade, Written};
use crate::config::release::FeatureGate;
use crate::io::host::Host;
use crate::io::kube::{Cluster, ResourceExt};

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
