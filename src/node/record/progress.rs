//! How far an unfinished init or reset has come.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Record;
use crate::components::static_pods::{self, Component};
use crate::etcd;
use crate::io::host::Host;

const STORED_CONFIGURATION: &str = "/registry/configmaps/kube-system/kubeadm-config";

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InitProgress {
    /// Single phases have no last one, so only a whole run has an end to reach.
    pub is_whole_run: bool,
    /// From then on the cluster may be in use.
    pub configuration_is_stored: bool,
}

/// It says where the data is, and never that the member has left: only etcd can tell that.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResetProgress {
    pub data_directory: Option<PathBuf>,
    /// etcd said so just before reset stopped it.
    pub was_only_voter: bool,
}

impl InitProgress {
    pub(super) fn has_finished(self, host: &Host, record: &Record) -> bool {
        !self.is_whole_run && self.is_in_use(host, record)
    }

    /// kubeadm may have run the phase that stores the configuration, so etcd's data is asked too.
    pub fn is_in_use(self, host: &Host, record: &Record) -> bool {
        let is_in_etcd = || {
            let manifest = record.manifests.get(Component::Etcd.name());
            manifest.and_then(static_pods::data_directory).is_some_and(|directory| {
                etcd::holds_key(host, directory.as_ref(), STORED_CONFIGURATION).unwrap_or(false)
            })
        };
        self.configuration_is_stored || is_in_etcd()
    }
}
