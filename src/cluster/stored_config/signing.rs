//! Whether the cluster signs kubelets' certificates. A joining node may not look at the
//! controller manager, so init leaves word where it may.

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;

use crate::io::kube::{Cluster, SYSTEM};

const CONFIG_MAP: &str = "kubeadm-config";
const KEY: &str = "signsKubeletCertificates";

pub async fn record_signing(cluster: &Cluster, signs: bool) -> Result<()> {
    let note = |stored: &mut ConfigMap| {
        let data = stored.data.get_or_insert_default();
        if signs {
            data.remove(KEY)
        } else {
            data.insert(KEY.to_owned(), "false".to_owned())
        };
        Ok(())
    };
    cluster.modify(SYSTEM, CONFIG_MAP, note).await.map(drop)
}

/// True unless init has said otherwise; kubeadm's never does.
pub async fn signs_certificates(cluster: &Cluster) -> Result<bool> {
    let stored = cluster.get::<ConfigMap>(SYSTEM, CONFIG_MAP).await?;
    Ok(stored.and_then(|stored| stored.data?.remove(KEY)).as_deref() != Some("false"))
}
