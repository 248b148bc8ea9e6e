//! What a static Pod's manifest says about this node.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::host::Host;
use crate::static_pods::{self, Component};

pub struct Manifest(Value);

impl Manifest {
    pub fn read(host: &Host, component: Component) -> Result<Option<Self>> {
        let pod = static_pods::read(host, component);
        Ok(pod.with_context(|| format!("mend or remove the manifest of {component}"))?.map(Self))
    }

    pub fn host_path(&self, volume: &str) -> Option<PathBuf> {
        let volume =
            self.0["spec"]["volumes"].as_array()?.iter().find(|it| it["name"] == volume)?;
        volume["hostPath"]["path"].as_str().map(PathBuf::from)
    }

    /// The names in etcd's `--initial-cluster`, but for its own.
    pub fn other_etcd_members(&self) -> Vec<&str> {
        let members = self.flag("--initial-cluster=").unwrap_or_default().split(',');
        let names = members.filter_map(|member| Some(member.split_once('=')?.0));
        let own = self.flag("--name=").unwrap_or("default");
        let mut others: Vec<&str> = names.filter(|name| *name != own).collect();
        others.dedup();
        others
    }

    fn flag(&self, prefix: &str) -> Option<&str> {
        let container = static_pods::main_container(&self.0)?;
        let words = ["command", "args"].into_iter().filter_map(|list| container[list].as_array());
        words.flatten().rev().find_map(|word| word.as_str()?.strip_prefix(prefix))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn etcds_manifest_gives_its_folder_and_its_peers() {
        let etcd = |members: &str| {
            let members = format!("--initial-cluster={members}");
            let command = ["etcd", "--name=a", &members, "--initial-cluster-state=existing"];
            let volumes = [("etcd-certs", "/pki"), ("etcd-data", "/data/etcd")]
                .map(|(name, path)| json!({"name": name, "hostPath": {"path": path}}));
            Manifest(json!({"spec": {"containers": [{"command": command}], "volumes": volumes}}))
        };
        assert_eq!(etcd("").host_path("etcd-data"), Some("/data/etcd".into()));
        assert!(etcd("a=https://a:2380,a=https://a2:2380").other_etcd_members().is_empty());
        assert_eq!(etcd("b=https://b:2380,a=https://a:2380").other_etcd_members(), ["b"]);
    }
}
