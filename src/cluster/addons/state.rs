//! What is known of an addon beyond its entry in the list. Every node may read that list, so this is
//! in a Secret: manifests hold passwords, and a digest lets one test guesses at them.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::gzip;
use crate::io::kube::{Cluster, SYSTEM, meta};

const KEY: &str = "state.json.gz";
const FORMAT_VERSION: u64 = 1;
/// A Secret holds a mebibyte.
const LARGEST: usize = 1_000_000;

/// An addon without such a Secret has the default one. Objects are named by [`ObjectId::key`].
///
/// [`ObjectId::key`]: crate::io::kube::ObjectId::key
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// A change has begun, and has yet to be seen ready and pruned.
    pub is_changing: bool,
    /// The objects that were there before any addon named them.
    pub found: HashSet<String>,
    /// Of the objects that were applied without Helm.
    pub uids: BTreeMap<String, String>,
    /// The manifests as they were applied, without CRDs. `None` if they are not known, or too large.
    pub objects: Option<Vec<Value>>,
    /// The objects from its chart's `crds/`.
    pub definitions: HashSet<String>,
    /// The revision of the release that kubestrap made last.
    pub revision: Option<MadeRevision>,
    /// While it is changing, the one to go back to.
    pub fallback: Option<MadeRevision>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MadeRevision {
    pub number: u32,
    /// Of the chart and its values. `None` if someone else has made it.
    pub digest: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored<T> {
    format_version: u64,
    state: T,
}

impl State {
    /// Whether kubestrap has made a revision of the addon's release, or has begun to.
    pub fn has_release(&self) -> bool {
        self.revision.is_some() || self.is_changing
    }

    pub async fn read(cluster: &Cluster, addon: &str) -> Result<Self> {
        let name = secret_name(addon);
        let secret = cluster.get::<Secret>(SYSTEM, &name).await?;
        let Some(ByteString(bytes)) = secret.and_then(|it| it.data?.remove(KEY)) else {
            return Ok(Self::default());
        };
        let unreadable = || format!("cannot understand Secret {SYSTEM}/{name}");
        let Stored::<Value> { format_version, state } =
            gzip::unpack(&bytes).with_context(unreadable)?;
        ensure!(format_version <= FORMAT_VERSION, "Secret {SYSTEM}/{name} needs a newer kubestrap");
        serde_json::from_value(state).with_context(unreadable)
    }

    pub async fn write(&self, cluster: &Cluster, addon: &str) -> Result<()> {
        // Showing it would tell nothing.
        if cluster.is_dry_run() {
            return Ok(());
        }
        let name = secret_name(addon);
        if *self == Self::default() {
            return cluster.delete::<Secret>(SYSTEM, &name).await.map(drop);
        }
        let pack = |state: &Self| gzip::pack(&Stored { format_version: FORMAT_VERSION, state });
        let mut bytes = pack(self)?;
        if bytes.len() > LARGEST {
            bytes = pack(&Self { objects: None, ..self.clone() })?;
        }
        let data = Some([(KEY.to_owned(), ByteString(bytes))].into());
        cluster
            .ensure(&Secret { metadata: meta(SYSTEM, &name), data, ..Secret::default() })
            .await
            .map(drop)
    }
}

fn secret_name(addon: &str) -> String {
    format!("kubestrap-addon-{addon}")
}
