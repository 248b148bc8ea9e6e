//! The control-plane nodes tell each other, on their Nodes, which keys their API servers have.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Node, Pod};

use super::{Keys, keys_of};
use crate::cluster::nodes::registration::CONTROL_PLANE_LABEL;
use crate::components::static_pods::{self, Component, ENCRYPTION_FLAG};
use crate::io::host::{Host, paths};
use crate::io::kube::{Cluster, ResourceExt, SYSTEM};

/// The keys that the Node's API server was last started with by kubestrap.
pub(super) const ANNOTATION: &str = "kubestrap.io/encryption-keys";
const API_CALL: Duration = Duration::from_secs(5);

/// For a node that is being set up, whose API server may have no keys to tell of.
pub async fn announce_first_keys(host: &Host) -> Result<()> {
    let manifest = static_pods::read(host, Component::ApiServer)?.unwrap_or_default();
    if host.is_dry_run() || static_pods::encryption_config(&manifest).is_none() {
        return Ok(());
    }
    announce_keys(host).await
}

/// Tells the other control-plane nodes which keys the API server has just been started with.
pub async fn announce_keys(host: &Host) -> Result<()> {
    let manifest = static_pods::read(host, Component::ApiServer)?.unwrap_or_default();
    let keys = Some(keys_of(host, &manifest)?).filter(|it| *it != Keys::default());
    let text = keys.as_ref().map(serde_json::to_string).transpose()?;
    let annotate = |node: &mut Node| {
        if let Some(text) = &text {
            node.annotations_mut().insert(ANNOTATION.to_owned(), text.clone());
        } else if let Some(annotations) = &mut node.metadata.annotations {
            annotations.remove(ANNOTATION);
        }
        Ok(())
    };
    connect(host, true).await?.modify("", &crate::node::own_name(host)?, annotate).await.map(drop)
}

async fn connect(host: &Host, to_own_server: bool) -> Result<Cluster> {
    let kubeconfig = match to_own_server {
        true => crate::node::admin_kubeconfig(host)?,
        false => host.kubeconfig(paths::ADMIN_KUBECONFIG)?.context("there is no admin.conf")?,
    };
    host.connect(&kubeconfig, API_CALL).await
}

/// Of every control-plane node, this one included.
pub async fn ask_peers(
    host: &Host,
    has_own_server: bool,
) -> Result<BTreeMap<String, Option<Keys>>> {
    let (cluster, mut peers) = (connect(host, has_own_server).await?, BTreeMap::new());
    for node in cluster.list::<Node>("", &[("labelSelector", CONTROL_PLANE_LABEL)]).await? {
        let name = node.metadata.name.unwrap_or_default();
        let keys = match node.metadata.annotations.unwrap_or_default().get(ANNOTATION) {
            Some(text) => serde_json::from_str(text).ok(),
            None => {
                let pod =
                    cluster.get::<Pod>(SYSTEM, &format!("{}-{name}", Component::ApiServer)).await?;
                let pod = serde_json::to_value(pod)?;
                static_pods::flag_value(&pod, ENCRYPTION_FLAG).is_none().then(Keys::default)
            }
        };
        peers.insert(name, keys);
    }
    Ok(peers)
}
