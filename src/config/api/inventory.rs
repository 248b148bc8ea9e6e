//! Inventory: the hosts of a whole cluster, for `apply`.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use k8s_openapi::api::core::v1::Taint;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{is_empty, kubernetes_types};
use crate::config::Duration;
use crate::config::release::{Minor, Version};

/// The hosts of a cluster, and how `apply` treats them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Inventory {
    /// Where kubelets come from. A mirror has `release/vX.Y.Z/bin/linux/ARCH/kubelet` and `kubelet.sha256`.
    pub kubernetes_downloads: String,
    /// Install missing packages, such as containerd and keepalived, with apt or dnf.
    pub install_packages: bool,
    /// A static kubestrap for each architecture, such as `arm64`, on which the running one does not run.
    #[serde(skip_serializing_if = "is_empty")]
    pub binaries: BTreeMap<String, PathBuf>,
    #[serde(skip_serializing_if = "is_empty")]
    pub upgrade: RollingUpgrade,
    #[serde(skip_serializing_if = "is_empty")]
    pub drain: Drain,
    /// A node that is not listed is reported, and left alone.
    pub hosts: Vec<InventoryHost>,
}

impl Inventory {
    pub fn workers_at_once(&self) -> usize {
        let workers =
            self.hosts.iter().filter(|it| it.is_present() && !it.is_control_plane()).count();
        self.upgrade.workers_at_once.map_or(workers / 10, |count| count as usize).max(1)
    }
}

impl Default for Inventory {
    fn default() -> Self {
        Self {
            kubernetes_downloads: "https://dl.k8s.io".to_owned(),
            install_packages: true,
            binaries: BTreeMap::new(),
            upgrade: RollingUpgrade::default(),
            drain: Drain::default(),
            hosts: Vec::new(),
        }
    }
}

/// How a changed `kubernetesVersion` is rolled out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RollingUpgrade {
    /// How many workers are out of service at once. By default, a tenth of them, and at least one.
    #[schemars(range(min = 1))]
    #[serde(skip_serializing_if = "is_empty")]
    pub workers_at_once: Option<u32>,
    /// The release to pass through in each minor on the way. By default, the newest that kubestrap knows.
    #[schemars(extend("items" = {"type": "string", "format": "exact-version"}), with = "Vec<String>")]
    #[serde(skip_serializing_if = "is_empty")]
    pub intermediate_versions: Vec<Version>,
}

impl RollingUpgrade {
    /// A version of each minor after `from` and before `to`, or else the first minor that none is known of.
    pub fn between(&self, from: &Version, to: &Version) -> Result<Vec<Version>, Minor> {
        let minors = (1..).map(|steps| from.minor().plus(steps)).take_while(|it| *it < to.minor());
        let chosen =
            |minor| self.intermediate_versions.iter().find(|it| it.minor() == minor).cloned();
        minors.map(|minor| chosen(minor).or(minor.newest_known()).ok_or(minor)).collect()
    }
}

/// How nodes are drained before an upgrade or a removal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Drain {
    /// How long a disruption budget may hold up one node.
    pub timeout: Duration,
    /// Evict Pods that have data in an emptyDir, which is lost.
    pub delete_empty_dir_data: bool,
    /// Evict Pods that have no controller, and so will not return.
    pub delete_unmanaged_pods: bool,
    /// In an upgrade, leave those two kinds of Pod running, unless they may be evicted.
    pub keep_local_pods: bool,
}

impl Default for Drain {
    fn default() -> Self {
        Self {
            timeout: Duration::from_mins(5),
            delete_empty_dir_data: false,
            delete_unmanaged_pods: false,
            keep_local_pods: false,
        }
    }
}

/// One machine. What is left out of the way to it comes from `~/.ssh/config`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InventoryHost {
    /// What `ssh` is given: an IP address, a DNS name or an alias.
    pub address: String,
    /// What it is in the cluster.
    pub role: Role,
    /// `absent` takes the host out of the cluster and resets it.
    #[serde(default, skip_serializing_if = "is_empty")]
    pub state: HostState,
    /// The Node's name. By default, the host's name in lower case.
    #[serde(skip_serializing_if = "is_empty")]
    pub name: Option<String>,
    /// Where the other nodes reach it. By default `address` if the host has that, or else the default route's address.
    #[serde(rename = "nodeIP", skip_serializing_if = "is_empty")]
    pub node_ip: Option<IpAddr>,
    /// Further names and addresses that its kubelet's serving certificate may have.
    #[serde(rename = "certSANs", default, skip_serializing_if = "is_empty")]
    pub cert_sans: Vec<String>,
    /// The user to log in as: root, or one who may use `sudo` without a password.
    #[serde(skip_serializing_if = "is_empty")]
    pub user: Option<String>,
    /// The port of its SSH server.
    #[schemars(range(min = 1))]
    #[serde(skip_serializing_if = "is_empty")]
    pub port: Option<u16>,
    /// The private key to log in with, relative to this file.
    #[serde(skip_serializing_if = "is_empty")]
    pub identity_file: Option<PathBuf>,
    /// The host to connect through, as `ssh -J` takes it.
    #[serde(skip_serializing_if = "is_empty")]
    pub jump_host: Option<String>,
    /// Labels of the Node. One that `apply` has set is removed when it leaves this list.
    #[serde(default, skip_serializing_if = "is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Taints of the Node, likewise. Left out, a control-plane node gets the usual one; `[]` means none.
    #[schemars(schema_with = "kubernetes_types::taints")]
    #[serde(default, skip_serializing_if = "is_empty")]
    pub taints: Option<Vec<Taint>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    ControlPlane,
    #[default]
    Worker,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum HostState {
    #[default]
    Present,
    Absent,
}

impl InventoryHost {
    pub fn is_present(&self) -> bool {
        self.state == HostState::Present
    }

    pub fn is_control_plane(&self) -> bool {
        self.role == Role::ControlPlane
    }
}

impl Role {
    pub fn of(is_control_plane: bool) -> Self {
        if is_control_plane { Self::ControlPlane } else { Self::Worker }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}
