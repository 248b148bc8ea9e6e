//! What runs on top of the control plane, each only if `addons` lists it.

pub mod chart;
pub mod coredns;
mod corefile;
pub mod drift;
mod gzip;
pub mod health;
pub mod images;
pub mod kube_proxy;
pub mod kube_proxy_settings;
mod list;
mod live;
pub mod manifests;
pub mod release;
mod source;
mod state;
#[cfg(test)]
mod tests;
pub mod upgrade;
mod workload;

use anyhow::Result;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::ConfigMap;

pub use list::{StoredAddon, StoredList, warn_if_not_chosen};
pub use source::{Content, Source, USUAL_TIMEOUT, defined_by};
pub use state::{MadeRevision, State};

use crate::components::patches::Patches;
use crate::config::{Addon, InitConfig};
use crate::io::kube::{Cluster, ObjectId, SYSTEM};

/// Whether a built-in addon has both its workload and its ConfigMap. False for any other addon.
pub async fn is_installed(cluster: &Cluster, addon: &Addon) -> Result<bool> {
    Ok(has_workload(cluster, addon).await?
        && cluster.get::<ConfigMap>(SYSTEM, addon.name()).await?.is_some())
}

pub async fn has_workload(cluster: &Cluster, addon: &Addon) -> Result<bool> {
    let name = addon.name();
    Ok(match addon {
        Addon::CoreDns => cluster.get::<Deployment>(SYSTEM, name).await?.is_some(),
        Addon::KubeProxy => cluster.get::<DaemonSet>(SYSTEM, name).await?.is_some(),
        Addon::VirtualIp | Addon::Custom(_) => false,
    })
}

/// In the order of installation.
pub fn objects_of(entry: &StoredAddon, config: &InitConfig) -> Result<Vec<ObjectId>> {
    let objects = match entry.built_in() {
        Some(Addon::CoreDns) => coredns::objects(&config.cluster, &Patches::default())?,
        Some(Addon::KubeProxy) => kube_proxy::objects(config, &Patches::default())?,
        _ => return Ok(entry.objects.clone()),
    };
    objects.iter().map(ObjectId::of).collect()
}

/// Returns its entry for the stored list.
pub async fn install_built_in(
    cluster: &Cluster,
    addon: &Addon,
    config: &InitConfig,
    patches: &Patches,
) -> Result<StoredAddon> {
    match addon {
        Addon::CoreDns => coredns::install(cluster, &config.cluster, patches).await?,
        _ => kube_proxy::install(cluster, config, patches).await?,
    }
    Ok(addon.into())
}

/// For a listed addon. Someone may have taken it out on purpose, and putting it back could break
/// the network. Returns whether it is missing.
pub async fn warn_if_missing(cluster: &Cluster, addon: &Addon, program: &str) -> Result<bool> {
    let is_missing = !is_installed(cluster, addon).await?;
    if is_missing {
        let message = format!(
            "{addon} is listed but not installed, and is left so; `{program} init phase addon {addon}` installs it"
        );
        cluster.events().warn("addon-missing", message);
    }
    Ok(is_missing)
}
