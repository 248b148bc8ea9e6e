//! A node's unfinished operation. It has at most one, and what that knows ends with it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Record, Transaction};
use crate::components::static_pods::{self, Component};
use crate::etcd;
use crate::io::host::Host;

const STORED_CONFIGURATION: &str = "/registry/configmaps/kube-system/kubeadm-config";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum InProgress {
    Init(InitProgress),
    Join,
    Reset(ResetProgress),
    Change(Box<Transaction>),
}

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

impl InProgress {
    /// The words of its command.
    pub fn command(&self) -> &'static str {
        match self {
            Self::Init(_) => "init",
            Self::Join => "join",
            Self::Reset(_) => "reset",
            Self::Change(transaction) => transaction.kind.command(),
        }
    }

    pub fn transaction(&self) -> Option<&Transaction> {
        match self {
            Self::Change(transaction) => Some(transaction),
            _ => None,
        }
    }

    pub fn way_out(&self) -> String {
        let other = match self {
            Self::Init(_) | Self::Join => "`kubestrap reset` to start over",
            _ => "`kubestrap abandon` to give it up",
        };
        match self.transaction().and_then(|it| it.command_line.as_ref()) {
            Some(line) => format!("run `kubestrap {line}` again; or {other}"),
            None => format!(
                "run `kubestrap {}` again, with the arguments that it had; or {other}",
                self.command()
            ),
        }
    }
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
