//! How this node's KubeletConfiguration departs from the one that it should have.

use anyhow::Result;
use serde_json::{Map, Value};

use super::node_files::{SOCKET_FIELD, live_document, local_document, runs_systemd_resolved};
use crate::component_config::without_fillers;
use crate::config::{InitConfig, yaml};
use crate::difference::{self, Difference};
use crate::host::{Host, PlannedFile, Visibility, paths};
use crate::patches::Patches;

pub struct SettingsChange {
    pub differences: Vec<Difference>,
    pub next: Map<String, Value>,
}

impl SettingsChange {
    pub async fn plan(host: &Host, config: &InitConfig, patches: &Patches) -> Result<Self> {
        let (live, resolved) = (live_document(host)?, runs_systemd_resolved(host).await?);
        let (cluster_wide, socket) = (
            super::cluster_configuration(config),
            config.init.node_registration.cri_socket.to_string(),
        );
        let next = local_document(&cluster_wide, &config.cluster, &socket, resolved, patches)?;
        let mut next: Map<String, Value> = serde_json::from_value(next)?;
        // The runtime is the node's own matter.
        match live.get(SOCKET_FIELD) {
            Some(socket) => next.insert(SOCKET_FIELD.to_owned(), socket.clone()),
            None => next.shift_remove(SOCKET_FIELD),
        };
        let differences =
            difference::between("", &without_fillers(&live).into(), &without_fillers(&next).into());
        Ok(Self { differences, next })
    }

    /// `None` if nothing differs.
    pub fn file(&self) -> Result<Option<PlannedFile>> {
        let text = yaml::to_string(&self.next)?;
        let file = PlannedFile::new(paths::KUBELET_CONFIG, text, Visibility::Public);
        Ok((!self.differences.is_empty()).then_some(file))
    }
}
