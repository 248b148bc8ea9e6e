//! The host paths that a static Pod sees.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::{Value, json};

use super::{NodeFacts, OPTIONAL_CA_DIRECTORIES};
use crate::config::{ClusterConfiguration, ExternalEtcd, HostPathMount};

const CA_DIRECTORY: &str = "/etc/ssl/certs";

pub struct Mount(HostPathMount);

impl Mount {
    /// Read-only, and at the same path inside and outside.
    pub fn directory(name: &str, path: impl AsRef<Path>) -> Self {
        let path = path.as_ref().display().to_string();
        Self(HostPathMount {
            name: name.to_owned(),
            host_path: path.clone(),
            mount_path: path,
            read_only: true,
            path_type: Some("DirectoryOrCreate".into()),
        })
    }

    pub fn kubeconfig(path: &str) -> Self {
        let path_type = Some("FileOrCreate".into());
        Self(HostPathMount { path_type, ..Self::directory("kubeconfig", path).0 })
    }

    pub fn writable(self) -> Self {
        Self(HostPathMount { read_only: false, ..self.0 })
    }

    pub fn volume(&self) -> Value {
        let path_type = self.0.path_type.as_deref().unwrap_or_default();
        json!({"name": self.0.name, "hostPath": {"path": self.0.host_path, "type": path_type}})
    }

    pub fn volume_mount(&self) -> Value {
        let read_only = self.0.read_only.then_some(true);
        json!({"name": self.0.name, "mountPath": self.0.mount_path, "readOnly": read_only})
    }
}

/// The cluster's certificates and the host's trust store.
pub fn certificates(config: &ClusterConfiguration, node: &NodeFacts) -> Vec<Mount> {
    let mut mounts = vec![
        Mount::directory("k8s-certs", &config.certificates_dir),
        Mount::directory("ca-certs", CA_DIRECTORY),
    ];
    mounts.extend(
        (node.ca_directories.iter())
            .map(|path| Mount::directory(&path.trim_start_matches('/').replace('/', "-"), path)),
    );
    mounts
}

/// The fewest directories that hold the external etcd's files and are not mounted already.
pub fn external_etcd(config: &ClusterConfiguration, etcd: &ExternalEtcd) -> Vec<Mount> {
    let is_mounted = |directory: &Path| {
        directory.starts_with(&config.certificates_dir)
            || directory.starts_with(CA_DIRECTORY)
            || OPTIONAL_CA_DIRECTORIES.iter().any(|mounted| directory.starts_with(mounted))
    };
    let files = [&etcd.ca_file, &etcd.cert_file, &etcd.key_file].into_iter().flatten();
    let directories: BTreeSet<&Path> =
        files.filter_map(|file| file.parent()).filter(|directory| !is_mounted(directory)).collect();
    let outermost = directories
        .iter()
        .filter(|directory| !directory.ancestors().skip(1).any(|up| directories.contains(up)));
    let mount = |(index, directory)| Mount::directory(&format!("etcd-certs-{index}"), directory);
    outermost.enumerate().map(mount).collect()
}

/// In name order. An extra volume replaces the default of the same name.
pub fn with_extra(defaults: Vec<Mount>, extra: &[HostPathMount]) -> Vec<Mount> {
    let all = defaults.into_iter().chain(extra.iter().cloned().map(Mount));
    let by_name: BTreeMap<_, _> = all.map(|mount| (mount.0.name.clone(), mount)).collect();
    by_name.into_values().collect()
}
