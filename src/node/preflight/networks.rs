//! Whether the node's addresses go with the cluster's ranges, which can never be changed.

use std::net::IpAddr;

use super::Checks;
use crate::config::{ClusterConfiguration, Networking, NodeRegistration};
use crate::node::NodeAddresses;

impl Checks<'_> {
    /// For a new cluster.
    pub fn ranges(&mut self, networking: &Networking) {
        for pods in networking.pod_subnet.iter().flat_map(|it| it.iter()) {
            for services in networking.service_subnet.iter() {
                if pods.contains(&services) || services.contains(&pods) {
                    let message = format!(
                        "the Pod range {pods} overlaps the Service range {services}, so a Pod and a Service could get the same address"
                    );
                    self.fail("NetworkRanges", message, "choose another");
                }
            }
        }
    }

    /// `cluster_side` is where this host meets the cluster.
    pub async fn addresses(
        &mut self,
        node: &NodeRegistration,
        cluster: &ClusterConfiguration,
        cluster_side: Option<IpAddr>,
    ) {
        let facts = self.facts(node).await;
        let given = facts.kubelet_flag("node-ip").unwrap_or_default().split(',');
        let mut own: Vec<IpAddr> =
            given.filter_map(|it| it.parse().ok()).chain(cluster_side).collect();
        match NodeAddresses::observe(self.host, &facts.kubelet_flags, cluster, cluster_side) {
            Ok(NodeAddresses::Chosen(addresses)) => own.extend(addresses),
            Ok(NodeAddresses::Lacking(family)) => {
                let message = format!(
                    "the cluster has an {family} range, and this host has no {family} address that faces it"
                );
                self.fail("NodeIP", message, "give it one, or name its addresses with --node-ip");
            }
            Ok(NodeAddresses::Unchanged) | Err(_) => {}
        }
        for range in cluster.networking.ranges() {
            for address in own.iter().filter(|address| range.contains(*address)) {
                let message = format!(
                    "the cluster's range {range} holds this node's address, {address}, which a Pod or Service could be given too"
                );
                let step = "choose another range for a new cluster, or another address";
                self.fail("NetworkRanges", message, step);
            }
        }
    }
}
