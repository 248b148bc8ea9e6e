//! The data of the ConfigMaps in kube-system.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;

use crate::io::kube::{Cluster, SYSTEM};

pub type Data = BTreeMap<String, String>;

/// Empty if there is no such ConfigMap.
pub async fn read(cluster: &Cluster, name: &str) -> Result<Data> {
    let config_map = cluster.get::<ConfigMap>(SYSTEM, name).await?;
    Ok(config_map.and_then(|found| found.data).unwrap_or_default())
}
