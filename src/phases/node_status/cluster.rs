//! Which cluster this node belongs to, and what that says about it.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;

use super::result::{ClusterStatus, Drift, NodeStatus, Registration};
use super::within;
use crate::cluster::live_config::LiveConfig;
use crate::cluster::nodes;
use crate::config::Timeouts;
use crate::config::release::Release;
use crate::io::host::{Host, paths};
use crate::phases::reconfigure::NodeChanges;
use crate::pki::Certificate;
use crate::report::error::Report;

#[derive(Default)]
pub struct InCluster {
    cluster: Option<ClusterStatus>,
    registration: Option<Registration>,
    drift: Option<Drift>,
    problems: Vec<String>,
}

pub async fn observe(host: &Host, name: &str, is_node: bool, timeout: Duration) -> InCluster {
    let mut found = InCluster::default();
    if !is_node {
        return found;
    }
    found.cluster = Some(from_files(host));
    if let Err(error) = within(timeout, found.ask(host, name)).await {
        let has_answered = found.cluster.as_ref().is_some_and(|it| it.answers);
        let what = if has_answered {
            "cannot compare this node with the cluster"
        } else {
            "cannot read the cluster's configuration"
        };
        found.problems.push(format!("{what}: {}", Report::from(&error).message));
    }
    found
}

fn from_files(host: &Host) -> ClusterStatus {
    let files = [paths::ADMIN_KUBECONFIG, paths::KUBELET_KUBECONFIG];
    let kubeconfig = files.into_iter().find_map(|path| host.kubeconfig(path).ok()?);
    let ca = kubeconfig.as_ref().and_then(|it| it.ca().ok()?).unwrap_or_default();
    ClusterStatus {
        server: kubeconfig.as_ref().and_then(|it| it.server().ok()).map(String::from),
        ca_cert_hash: Certificate::pins(&ca).first().copied(),
        answers: false,
        name: None,
        kubernetes_version: None,
    }
}

impl InCluster {
    /// Keeps each answer as it comes, since the time may run out before the last.
    async fn ask(&mut self, host: &Host, name: &str) -> Result<()> {
        let LiveConfig { cluster: api, config, .. } =
            LiveConfig::ask(host, None, &Timeouts::default()).await?;
        if let Some(cluster) = &mut self.cluster {
            cluster.answers = true;
            cluster.name = Some(config.cluster.cluster_name.clone());
            cluster.kubernetes_version = Some(config.cluster.kubernetes_version.clone());
        }
        self.registration = api.get::<Node>("", name).await?.map(registration);
        match &self.registration {
            None => self.problems.push(format!("the cluster has no Node {name}")),
            Some(it) if !it.ready => self.problems.push(format!("Node {name} is not Ready")),
            Some(_) => {}
        }
        if Release::of(&config.cluster.kubernetes_version).is_ok()
            && let Some(changes) = NodeChanges::drift(host, &api, &config).await?
        {
            self.drift =
                Some(Drift { changes: changes.summary(), hand_edits: changes.hand_edits() });
        }
        Ok(())
    }

    pub fn add_to(self, status: &mut NodeStatus) {
        status.cluster = self.cluster;
        status.registration = self.registration;
        status.drift = self.drift;
        status.problems.extend(self.problems);
    }
}

fn registration(node: Node) -> Registration {
    let info = node.status.as_ref().and_then(|status| status.node_info.as_ref());
    Registration {
        ready: nodes::is_ready(&node),
        cordoned: nodes::Cordon::of(&node).is_some(),
        kubelet_version: info.and_then(|info| info.kubelet_version.parse().ok()),
        addresses: nodes::internal_addresses(&node).collect(),
        labels: node.metadata.labels.unwrap_or_default(),
    }
}
