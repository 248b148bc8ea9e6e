//! What it takes to bring this node in line with a configuration. `doctor` calls the same drift.

use anyhow::Result;

use crate::config::{ClusterConfiguration, InitConfig};
use crate::host::Host;
use crate::kubelet::SettingsChange;
use crate::node;
use crate::node::record::Record;
use crate::patches::Patches;
use crate::pki::{KeyPool, NameChange, Pki};
use crate::upgrade::manifests::{self, Change};

pub struct NodeChanges {
    pub kubelet: SettingsChange,
    pub names: Vec<NameChange>,
    /// One for each component, needed or not.
    pub manifests: Vec<Change>,
}

impl NodeChanges {
    /// `earlier` are the configurations that the node may have been given, newest first.
    pub async fn plan(
        host: &Host,
        target: &InitConfig,
        earlier: &[ClusterConfiguration],
        patches: &Patches,
    ) -> Result<Self> {
        let kubelet = SettingsChange::plan(host, target, patches).await?;
        if !node::is_control_plane(host) {
            return Ok(Self { kubelet, names: Vec::new(), manifests: Vec::new() });
        }
        let (cluster, name) = (&target.cluster, &target.init.node_registration.name);
        let recorded = Record::load(host)?.manifests;
        let keys = KeyPool::new(cluster.key_algorithm());
        Ok(Self {
            kubelet,
            names: Pki::new(host, cluster, &keys).name_changes(
                name,
                &target.init.local_api_endpoint,
                earlier,
            )?,
            manifests: manifests::replan(host, cluster, earlier, name, &recorded, patches)?,
        })
    }

    pub fn needed(&self) -> Vec<&Change> {
        self.manifests.iter().filter(|change| change.is_needed()).collect()
    }

    /// A line for each change.
    pub fn summary(&self) -> Vec<String> {
        let kubelet = self.kubelet.differences.iter().map(|it| format!("kubelet: {it}"));
        let names = self.names.iter().map(|it| format!("certificate {}: {it}", it.leaf.name()));
        let manifests =
            self.needed().into_iter().map(|it| format!("{}: a new manifest", it.component));
        kubelet.chain(names).chain(manifests).collect()
    }
}
