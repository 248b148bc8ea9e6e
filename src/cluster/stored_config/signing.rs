//! Whether the cluster signs kubelets' certificates. A joining node may not look at the
//! controller manager, so init leaves word where it may.

use anyhow::Result;

use super::{Data, NAME, change};
use crate::cluster::config_maps;
use crate::io::kube::Cluster;

const KEY: &str = "signsKubeletCertificates";

pub async fn record_signing(cluster: &Cluster, signs: bool) -> Result<()> {
    let note = |data: &mut Data| {
        if signs {
            data.remove(KEY)
        } else {
            data.insert(KEY.to_owned(), "false".to_owned())
        };
        Ok(())
    };
    change(cluster, &note).await.map(drop)
}

/// True unless init has said otherwise; kubeadm's never does.
pub async fn signs_certificates(cluster: &Cluster) -> Result<bool> {
    Ok(config_maps::read(cluster, NAME).await?.get(KEY).is_none_or(|signs| signs != "false"))
}
