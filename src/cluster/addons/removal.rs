//! Taking an addon's objects out of the cluster, but for those that hold someone's data.

use anyhow::Result;
use serde_json::Value;

use super::{StoredAddon, coredns, kube_proxy};
use crate::components::patches::Patches;
use crate::config::{Addon, InitConfig};
use crate::io::kube::{Cluster, ObjectId};

/// Deleting one of these deletes what others have put into it.
const CONTAINERS: [&str; 4] =
    ["CustomResourceDefinition", "Namespace", "PersistentVolume", "PersistentVolumeClaim"];

pub struct Removal {
    pub entry: StoredAddon,
    /// In the order of deletion, as they are in the cluster.
    pub to_delete: Vec<(ObjectId, Value)>,
    pub kept: Vec<ObjectId>,
}

impl Removal {
    /// `in_use` are the objects of the addons that stay.
    pub async fn plan(
        cluster: &Cluster,
        entry: &StoredAddon,
        config: &InitConfig,
        in_use: &[ObjectId],
    ) -> Result<Self> {
        let (mut to_delete, mut kept) = (Vec::new(), Vec::new());
        for id in objects_of(entry, config)?.into_iter().rev() {
            match cluster.get_any(&id).await? {
                Some(live) if holds_data(&live) || in_use.iter().any(|it| is_same(it, &id)) => {
                    kept.push(id)
                }
                Some(live) => to_delete.push((id, live)),
                None => {}
            }
        }
        Ok(Self { entry: entry.clone(), to_delete, kept })
    }

    pub async fn apply(&self, cluster: &Cluster) -> Result<()> {
        for (id, _) in &self.to_delete {
            cluster.delete_any(id).await?;
        }
        Ok(())
    }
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

/// A manifest may leave the namespace to the server, or name one for a kind that has none.
fn is_same(a: &ObjectId, b: &ObjectId) -> bool {
    let may_share = a.namespace.is_none() || b.namespace.is_none() || a.namespace == b.namespace;
    a.kind == b.kind && a.name == b.name && may_share
}

fn holds_data(live: &Value) -> bool {
    let takes_its_volumes =
        live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete";
    takes_its_volumes || CONTAINERS.iter().any(|kind| live["kind"] == *kind)
}
