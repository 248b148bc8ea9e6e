//! One life cycle for every kind of addon: show the difference, apply, wait until ready, prune.
//!
//! Nothing is deleted until every addon that has changed is ready. An addon's entry lists its old and
//! its new objects before any is applied, so a run that is killed loses track of none.

mod apply;
mod chart_release;
mod finish;
mod plan;
mod prune;
mod run;

use std::collections::HashSet;

use anyhow::Result;
use futures::future::try_join_all;

pub use plan::Plan;

use crate::cluster::addons::Source;
use crate::components::patches::Patches;
use crate::config::InitConfig;
use crate::io::host::Host;
use crate::io::kube::{Cluster, Kubeconfig, ObjectId};

/// What is wanted of a cluster's addons.
pub struct Addons<'a> {
    pub host: &'a Host,
    pub cluster: &'a Cluster,
    /// The one of `cluster`, for helm.
    pub kubeconfig: &'a Kubeconfig,
    pub config: &'a InitConfig,
    pub patches: &'a Patches,
    pub sources: &'a [Source],
    pub scope: Scope,
    /// Also prune CRDs, Namespaces and volumes.
    pub deletes_data: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The cluster is to have the addons that `config` lists, and no others.
    WholeList,
    /// Only `sources` are changed.
    Sources,
    /// The same, for a cluster that has no workers yet. One that does not get ready is only warned of.
    NewCluster,
}

async fn locate(cluster: &Cluster, ids: &[ObjectId]) -> Result<Vec<ObjectId>> {
    let (mut located, mut seen) = (Vec::new(), HashSet::new());
    for id in ids {
        let id = cluster.locate(id).await?;
        located.extend(seen.insert(id.key()).then_some(id));
    }
    Ok(located)
}

/// Those of `ids` that exist, as they are.
async fn read_all(cluster: &Cluster, ids: &[&ObjectId]) -> Result<Vec<serde_json::Value>> {
    let mut objects = Vec::new();
    for some in ids.chunks(16) {
        objects.extend(
            try_join_all(some.iter().map(|id| cluster.get_any(id))).await?.into_iter().flatten(),
        );
    }
    Ok(objects)
}

fn keys<'a>(ids: impl IntoIterator<Item = &'a ObjectId>) -> HashSet<String> {
    ids.into_iter().map(ObjectId::key).collect()
}

fn ids_of<'a>(objects: impl IntoIterator<Item = &'a serde_json::Value>) -> Result<Vec<ObjectId>> {
    objects.into_iter().map(ObjectId::of).collect()
}
