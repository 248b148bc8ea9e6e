//! Moving the built-in addons to a new version. Nothing here installs one.

mod coredns;
#[cfg(test)]
mod tests;

use anyhow::Result;
use k8s_openapi::Resource;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Serialize;
use serde_json::{Value, from_value, to_value};

use super::live::{self, Live};
use super::{StoredList, kube_proxy};
use crate::components::patches::Patches;
use crate::config::{Addon, ClusterConfiguration};
use crate::io::kube::{Cluster, SYSTEM};

/// What an upgrade does with one addon.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum AddonUpgradeStatus {
    /// It gets the patches and the image `to`, which may be the one it has.
    Upgrade { from: String, to: String, warning: Option<String> },
    /// A part of it is gone, and stays so.
    Missing { warning: String },
    /// It is not kubestrap's to change.
    Leave { reason: String },
}

/// Reads only.
pub async fn status(
    cluster: &Cluster,
    addon: &Addon,
    list: &StoredList,
    target: &ClusterConfiguration,
    patches: &Patches,
) -> Result<AddonUpgradeStatus> {
    let (name, is_listed) = (addon.name(), list.get(addon.name()).is_some());
    let leave = |reason: &str| Ok(AddonUpgradeStatus::Leave { reason: reason.to_owned() });
    let (kind, workload) = match addon {
        Addon::Custom(_) if addon.release_namespace().is_some() => {
            return leave("it comes from a chart");
        }
        Addon::Custom(_) => return leave("it comes from your own manifests"),
        Addon::VirtualIp => return leave("keepalived comes from your distribution"),
        Addon::CoreDns if !is_listed => return leave("it is not among the cluster's addons"),
        Addon::CoreDns => (Deployment::KIND, read::<Deployment>(cluster, name).await?),
        Addon::KubeProxy => (DaemonSet::KIND, read::<DaemonSet>(cluster, name).await?),
    };
    let (workload, settings) = match (workload, cluster.get::<ConfigMap>(SYSTEM, name).await?) {
        (Some(workload), Some(settings)) => (workload, settings),
        (None, Some(_)) => return Ok(missing(name, kind, is_listed)),
        (_, None) => return Ok(missing(name, ConfigMap::KIND, is_listed)),
    };
    if !is_listed {
        return leave("it is installed, but not among the cluster's addons");
    }
    let patched = render(addon, target, patches)?;
    let (Some(from), Some(to)) = (live::image(&workload, name), live::image(&patched, name)) else {
        return leave(&format!("its {kind} has no container named {name}"));
    };
    Ok(match addon {
        Addon::CoreDns => coredns::status(from, to, &settings),
        _ => {
            AddonUpgradeStatus::Upgrade { from: from.to_owned(), to: to.to_owned(), warning: None }
        }
    })
}

/// Upgrades one addon, unless it has to wait for the control-plane nodes that are `behind`.
pub async fn on_control_plane(
    cluster: &Cluster,
    addon: &Addon,
    list: &StoredList,
    target: &ClusterConfiguration,
    patches: &Patches,
    behind: &[String],
) -> Result<()> {
    let (events, name) = (cluster.events(), addon.name());
    match status(cluster, addon, list, target, patches).await? {
        AddonUpgradeStatus::Missing { warning } => events.warn(&format!("{name}-missing"), warning),
        AddonUpgradeStatus::Leave { reason } => events.step(format!("left {name} alone: {reason}")),
        AddonUpgradeStatus::Upgrade { .. } if !behind.is_empty() => events.note(format!(
            "{name} moves with the last control-plane node; still to upgrade: {}",
            behind.join(", ")
        )),
        AddonUpgradeStatus::Upgrade { from, to, warning } => {
            warning.iter().for_each(|warning| events.warn(&format!("{name}-version"), warning));
            let stock = render(addon, target, &Patches::default())?;
            let patched = render(addon, target, patches)?;
            if *addon == Addon::CoreDns {
                coredns::grant_permissions(cluster).await?;
                redeploy::<Deployment>(cluster, name, (&stock, &patched), &to).await?;
                // Last, since the old image may not understand the new Corefile.
                coredns::renew_stock_corefile(cluster, &target.networking.dns_domain, &to).await?;
            } else {
                redeploy::<DaemonSet>(cluster, name, (&stock, &patched), &to).await?;
            }
            if from == to {
                events.step(format!("{name} stays at {to}"));
            } else {
                events.done(format!("moved {name} from {from} to {to}"));
            }
        }
    }
    Ok(())
}

fn missing(name: &str, kind: &str, is_listed: bool) -> AddonUpgradeStatus {
    let meaning = if is_listed {
        format!(
            "although {name} is among the cluster's addons. An upgrade does not install it; \
             `kubestrap init phase addon {name}` does"
        )
    } else {
        format!("and {name} is not among the cluster's addons, so it is not installed")
    };
    AddonUpgradeStatus::Missing { warning: format!("{kind} {SYSTEM}/{name} is missing, {meaning}") }
}

fn render(addon: &Addon, target: &ClusterConfiguration, patches: &Patches) -> Result<Value> {
    use super::coredns::{DEFAULT_REPLICAS, deployment};
    Ok(match addon {
        Addon::CoreDns => to_value(deployment(target, DEFAULT_REPLICAS, patches)?)?,
        _ => to_value(kube_proxy::daemon_set(target, Vec::new(), patches)?)?,
    })
}

async fn read<K: Resource>(cluster: &Cluster, name: &str) -> Result<Option<Value>> {
    Ok(cluster.get::<Live<K>>(SYSTEM, name).await?.map(to_value).transpose()?)
}

async fn redeploy<K: Resource>(
    cluster: &Cluster,
    name: &str,
    (stock, patched): (&Value, &Value),
    image: &str,
) -> Result<()> {
    let edit = |workload: &mut Live<K>| {
        let mut tree = to_value(&*workload)?;
        live::carry(stock, patched, &mut tree);
        if let Some(field) = live::image_pointer(&tree, name).and_then(|at| tree.pointer_mut(&at)) {
            *field = image.into();
        }
        *workload = from_value(tree)?;
        Ok(())
    };
    cluster.modify(SYSTEM, name, edit).await.map(drop)
}
