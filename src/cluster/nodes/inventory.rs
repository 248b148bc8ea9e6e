//! A running cluster's Nodes, as the Inventory that `apply` would leave as it is.

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;

use super::marks::taints_of;
use super::registration::{
    CONTROL_PLANE_LABEL, control_plane_taints, internal_addresses, is_marked,
};
use crate::config::{Inventory, InventoryHost, NodeRegistration, Role};
use crate::io::kube::Cluster;

pub async fn inventory(cluster: &Cluster) -> Result<Inventory> {
    let mut hosts = cluster.list_as("", &[], host_of).await?;
    hosts.sort_by_key(|host| !host.is_control_plane());
    Ok(Inventory { hosts, ..Inventory::default() })
}

fn host_of(node: Node) -> InventoryHost {
    let (name, role) = (node.metadata.name.clone().unwrap_or_default(), Role::of(is_marked(&node)));
    let mut labels = node.metadata.labels.clone().unwrap_or_default();
    labels.retain(|key, _| key != CONTROL_PLANE_LABEL && is_chosen(key));
    let mut taints = taints_of(&node).to_vec();
    taints.retain(|taint| is_chosen(&taint.key));
    taints.iter_mut().for_each(|taint| taint.time_added = None);
    let usual = match role {
        Role::ControlPlane => control_plane_taints(&NodeRegistration::default()),
        Role::Worker => Vec::new(),
    };
    InventoryHost {
        address: internal_addresses(&node).next().map_or(name.clone(), |it| it.to_string()),
        role,
        name: Some(name),
        labels,
        taints: (taints != usual).then_some(taints),
        ..InventoryHost::default()
    }
}

/// Whether a person has set this label or taint, and not Kubernetes.
fn is_chosen(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    ["node-role.kubernetes.io", "topology.kubernetes.io"].contains(&domain)
        || !domain.ends_with("kubernetes.io") && !domain.ends_with("k8s.io")
}
