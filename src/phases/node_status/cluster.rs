//! Which cluster this node belongs to, and what that says about it.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;

use super::result::{ClusterStatus, Drift, NodeStatus, Registration};
use super::within;
use crate::cluster::live_config::LiveConfig;
use crate::cluster::nodes;
use crate::cluster::operation::Operation;
use crate::config::Timeouts;
use crate::config::release::Release;
use crate::io::host::{Host, paths};
use crate::phases::reconfigure::NodeChanges;
use crate::pki::Certificate;
use crate::report::error::Report;

pub async fn observe(host: &Host, status: &mut NodeStatus, timeout: Duration) {
    if status.role.is_none() {
        return;
    }
    status.cluster = Some(from_files(host));
    if let Err(error) = within(timeout, ask(host, status, timeout)).await {
        let what = if status.cluster.as_ref().is_some_and(|it| it.answers) {
            "cannot compare this node with the cluster"
        } else {
            "cannot read the cluster's configuration"
        };
        status.problems.push(format!("{what}: {}", Report::from(&error).message));
    }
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

/// Keeps each answer as it comes, since the time may run out before the last.
async fn ask(host: &Host, status: &mut NodeStatus, timeout: Duration) -> Result<()> {
    let name = &status.node;
    // A call that gives up first can say why, such as that the connection was refused.
    let timeouts =
        Timeouts { kubernetes_api_call: timeout.mul_f32(0.8).into(), ..Timeouts::default() };
    let LiveConfig { cluster: api, config, .. } = LiveConfig::ask(host, None, &timeouts).await?;
    if let Some(cluster) = &mut status.cluster {
        cluster.answers = true;
        cluster.name = Some(config.cluster.cluster_name.clone());
        cluster.kubernetes_version = Some(config.cluster.kubernetes_version.clone());
    }
    let (node, operation) = tokio::try_join!(api.get::<Node>("", name), Operation::read(&api))?;
    (status.registration, status.operation) =
        (node.map(registration), operation.map(|it| it.status()));
    status
        .problems
        .extend(status.operation.iter().map(|it| format!("{}; {}", it.line(), it.next_step())));
    match &status.registration {
        None => status.problems.push(format!("the cluster has no Node {name}")),
        Some(it) if !it.ready => status.problems.push(format!("Node {name} is not Ready")),
        Some(_) => {}
    }
    if status.operation.is_none()
        && Release::of(&config.cluster.kubernetes_version).is_ok()
        && let Some(changes) = NodeChanges::drift(host, &api, &config).await?
    {
        status.drift = Some(Drift { changes: changes.summary(), hand_edits: changes.hand_edits() });
    }
    Ok(())
}

fn registration(node: Node) -> Registration {
    let info = node.status.as_ref().and_then(|status| status.node_info.as_ref());
    Registration {
        ready: nodes::is_ready(&node),
        cordoned: nodes::Cordon::of(&node).is_some(),
        kubelet_version: info.and_then(|info| info.kubelet_version.parse().ok()),
        addresses: nodes::internal_addresses(&node).collect(),
        cordon_owner: nodes::cordon_owner(&node).map(String::from),
        marks: nodes::LiveMarks::of(&node),
    }
}
