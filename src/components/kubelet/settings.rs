//! How this node's KubeletConfiguration departs from the one that it should have.

use anyhow::Result;
use serde_json::{Map, Value};

use super::defaults::SOCKET_FIELD;
use super::node_files::{Resolver, local_document, read_document};
use super::{Baseline, HandEdits};
use crate::components::component_config::without_fillers;
use crate::components::patches::Patches;
use crate::config::{ClusterConfiguration, yaml};
use crate::io::host::{FileMode, Host, PlannedFile, paths};
use crate::report::difference::{self, Difference};

pub struct SettingsChange {
    pub differences: Vec<Difference>,
    /// From the cluster's document and the patches alone.
    pub rendered: Value,
    /// `rendered` with the hand edits.
    pub next: Map<String, Value>,
    pub edits: HandEdits,
}

impl SettingsChange {
    pub async fn plan(
        host: &Host,
        cluster_wide: &Map<String, Value>,
        config: &ClusterConfiguration,
        patches: &Patches,
        baseline: &Baseline,
    ) -> Result<Self> {
        let live = read_document(host, paths::KUBELET_CONFIG)?;
        let resolver = Resolver::of(host, cluster_wide).await?;
        let socket = live[SOCKET_FIELD].as_str().unwrap_or_default();
        let rendered = local_document(cluster_wide, config, socket, resolver, patches)?;
        let (next, edits) = baseline.carry(&live, &rendered);
        let mut next: Map<String, Value> = serde_json::from_value(next)?;
        let live = live.as_object().cloned().unwrap_or_default();
        // The runtime is the node's own matter.
        match live.get(SOCKET_FIELD) {
            Some(socket) => next.insert(SOCKET_FIELD.to_owned(), socket.clone()),
            None => next.shift_remove(SOCKET_FIELD),
        };
        let differences =
            difference::between("", &without_fillers(&live).into(), &without_fillers(&next).into());
        Ok(Self { differences, rendered, next, edits })
    }

    /// `None` if nothing differs.
    pub fn file(&self) -> Result<Option<PlannedFile>> {
        let text = yaml::to_string(&self.next)?;
        let file = PlannedFile::new(paths::KUBELET_CONFIG, text, FileMode::Public);
        Ok((!self.differences.is_empty()).then_some(file))
    }
}
