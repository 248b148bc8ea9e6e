//! What an upgrade changes in the stored configuration.

use anyhow::{Context, Result, ensure};

use super::{CLUSTER_KEY, Data, ORIGIN, Stored, change, installed_without_list, put_configuration};
use crate::config::ClusterConfiguration;
use crate::config::release::{FeatureGate, GateState, Version};
use crate::io::kube::Cluster;

impl ClusterConfiguration {
    /// The same settings for another version, without the feature gates that it would refuse.
    pub fn upgraded_to(&self, version: &Version) -> Self {
        let mut target = Self { kubernetes_version: version.clone(), ..self.clone() };
        target.feature_gates.retain(|name, on| {
            match FeatureGate::named(name).map(|gate| version.release().gate(gate)) {
                Some(GateState::Off | GateState::On) => true,
                Some(GateState::Locked) => *on,
                Some(GateState::Absent | GateState::Graduated) | None => false,
            }
        });
        // The choice of key outlives the gate that made it.
        if target.key_algorithm() != self.key_algorithm() {
            target.encryption_algorithm = self.key_algorithm();
        }
        target
    }
}

/// Stores `target`. The addon list in force stays, and is written down if kubeadm made the cluster.
pub async fn record_upgrade(cluster: &Cluster, target: &ClusterConfiguration) -> Result<()> {
    let installed = installed_without_list(cluster).await?;
    let target = target.upgraded_to(&target.kubernetes_version);
    let record = |data: &mut Data| {
        let stored =
            Stored::parse(data)?.with_context(|| format!("{ORIGIN} has no key `{CLUSTER_KEY}`"))?;
        let gates = stored.document["featureGates"].as_object().into_iter().flatten();
        for (name, _) in gates.filter(|(name, _)| !target.feature_gates.contains_key(*name)) {
            let minor = target.release().minor;
            let message = format!("dropping featureGates.{name}: {minor} has no such choice");
            cluster.events().note(message);
        }
        put_configuration(data, &target, &stored.list_given(&installed))
    };
    ensure!(change(cluster, &record).await?, "{ORIGIN} is missing");
    super::make_history_private(cluster).await
}
