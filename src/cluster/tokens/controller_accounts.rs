//! Shortens the controller manager's first start, before whose end it signs nothing for a node.
//!
//! It creates a ServiceAccount for each controller in turn, under its own rate limit. One that is
//! there already costs it a third of the calls.

use anyhow::Result;
use k8s_openapi::api::core::v1::ServiceAccount;
use serde_json::Value;

use crate::components::static_pods;
use crate::io::kube::{Cluster, SYSTEM, meta};

/// Those of the controllers that run by default on every supported minor.
const ACCOUNTS: [&str; 33] = [
    "attachdetach-controller",
    "bootstrap-signer",
    "certificate-controller",
    "clusterrole-aggregation-controller",
    "cronjob-controller",
    "daemon-set-controller",
    "deployment-controller",
    "disruption-controller",
    "endpoint-controller",
    "endpointslice-controller",
    "endpointslicemirroring-controller",
    "ephemeral-volume-controller",
    "expand-controller",
    "generic-garbage-collector",
    "horizontal-pod-autoscaler",
    "job-controller",
    "legacy-service-account-token-cleaner",
    "namespace-controller",
    "node-controller",
    "persistent-volume-binder",
    "pod-garbage-collector",
    "pv-protection-controller",
    "pvc-protection-controller",
    "replicaset-controller",
    "replication-controller",
    "resourcequota-controller",
    "root-ca-cert-publisher",
    "service-account-controller",
    "statefulset-controller",
    "token-cleaner",
    "ttl-after-finished-controller",
    "ttl-controller",
    "validatingadmissionpolicy-status-controller",
];

/// Only where the controller manager would create the very same accounts. It makes up for any failure.
pub async fn create_controller_accounts(cluster: &Cluster, manager_manifest: &Value) {
    let is = |flag, value| static_pods::flag_value(manager_manifest, flag) == Some(value);
    if !is("controllers", "*,bootstrapsigner,tokencleaner")
        || !is("use-service-account-credentials", "true")
    {
        return;
    }
    if cluster.is_dry_run() {
        let line = "would create the controllers' ServiceAccounts ahead of the controller manager";
        return cluster.events().step(line);
    }
    let create = async |name| -> Result<_> {
        cluster.create(&ServiceAccount { metadata: meta(SYSTEM, name), ..Default::default() }).await
    };
    if let Err(error) = futures::future::try_join_all(ACCOUNTS.map(create)).await {
        cluster.events().detail(format!("{error:#}"));
    }
}
