//! What it takes to bring this node in line with a configuration. `doctor` calls the same drift.

use std::path::PathBuf;

use anyhow::Result;

use crate::cluster::{kubelets, stored_config};
use crate::components::kubelet::{self, SettingsChange};
use crate::components::patches::Patches;
use crate::components::static_pods::Component;
use crate::config::InitConfig;
use crate::io::host::Host;
use crate::io::kube::Cluster;
use crate::node::record::Record;
use crate::node::{self, health};
use crate::pki::{KeyPool, NameChange, Pki};
use crate::rollout::manifests::{self, Change};

pub struct NodeChanges {
    pub kubelet: SettingsChange,
    pub names: Vec<NameChange>,
    /// One for each component, needed or not.
    pub manifests: Vec<Change>,
    /// Those that keep their manifest, each with a file that has changed since it started.
    pub restarts: Vec<(Component, PathBuf)>,
    /// What is to be done about scheduled snapshots. That restarts nothing.
    pub snapshot_timer: Option<&'static str>,
}

impl NodeChanges {
    /// `stored` is what the cluster has now.
    pub async fn plan(
        host: &Host,
        api: &Cluster,
        stored: &InitConfig,
        target: &InitConfig,
        patches: &Patches,
    ) -> Result<Self> {
        let (record, mut documents) = (Record::load(host)?, kubelets::earlier_settings(api).await?);
        documents.push(kubelet::cluster_configuration(stored).into());
        let wanted = kubelet::cluster_configuration(target);
        let baseline = record.kubelet_baseline(documents);
        let kubelet =
            SettingsChange::plan(host, &wanted, &target.cluster, patches, &baseline).await?;
        if !node::is_control_plane(host) {
            return Ok(Self {
                kubelet,
                names: Vec::new(),
                manifests: Vec::new(),
                restarts: Vec::new(),
                snapshot_timer: None,
            });
        }
        let (cluster, name) = (&target.cluster, &target.init.node_registration.name);
        let earlier = &[vec![stored.cluster.clone()], stored_config::earlier(api).await?].concat();
        let keys = KeyPool::new(cluster.key_algorithm());
        let manifests =
            manifests::replan(host, cluster, earlier, name, &record.manifests, patches)?;
        let mut restarts = Vec::new();
        for Change { component, live, .. } in manifests.iter().filter(|it| !it.is_needed()) {
            let changed = health::changed_setting_file(host, *component, live).await;
            restarts.extend(changed.map(|file| (*component, file)));
        }
        Ok(Self {
            kubelet,
            names: Pki::new(host, cluster, &keys).name_changes(
                name,
                &target.init.local_api_endpoint,
                earlier,
            )?,
            manifests,
            restarts,
            snapshot_timer: node::snapshot_timer::difference(host, cluster.snapshots.as_ref())
                .await?,
        })
    }

    /// Against the stored configuration. `None` on a node that lacks a manifest or runs another
    /// version, where a comparison says nothing.
    pub async fn drift(host: &Host, api: &Cluster, stored: &InitConfig) -> Result<Option<Self>> {
        let is_expected =
            |it: &Component| *it != Component::Etcd || stored.cluster.etcd.local().is_some();
        let expected: Vec<_> = Component::ALL.into_iter().filter(is_expected).collect();
        let present = expected.iter().filter(|it| host.exists(it.manifest_path())).count();
        let version = stored.cluster.kubernetes_version.upstream();
        let is_current = node::version(host)?.is_none_or(|it| it.upstream() == version);
        if (1..expected.len()).contains(&present) || !is_current {
            return Ok(None);
        }
        Self::plan(host, api, stored, stored, &Record::load(host)?.patches).await.map(Some)
    }

    pub fn needed(&self) -> Vec<&Change> {
        self.manifests.iter().filter(|change| change.is_needed()).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.kubelet.differences.is_empty()
            && self.names.is_empty()
            && self.needed().is_empty()
            && self.restarts.is_empty()
    }

    /// A line for each, those that conflict with the configuration included.
    pub fn hand_edits(&self) -> Vec<String> {
        let edits = &self.kubelet.edits;
        let mut lines: Vec<_> =
            edits.kept.iter().chain(&edits.conflicts).map(|it| format!("kubelet: {it}")).collect();
        for Change { component, edits, conflicts, .. } in &self.manifests {
            lines.extend(edits.iter().chain(conflicts).map(|it| format!("{component}: {it}")));
        }
        lines
    }

    pub fn has_hand_edits(&self) -> bool {
        !self.kubelet.edits.kept.is_empty() || self.manifests.iter().any(|it| !it.edits.is_empty())
    }

    /// A line for each change.
    pub fn summary(&self) -> Vec<String> {
        let kubelet = self.kubelet.differences.iter().map(|it| format!("kubelet: {it}"));
        let names = self.names.iter().map(|it| format!("certificate {}: {it}", it.leaf.name()));
        let manifests =
            self.needed().into_iter().map(|it| format!("{}: a new manifest", it.component));
        let restarts = self.restarts.iter().map(|(component, file)| {
            format!(
                "{component}: a restart, which cannot be rolled back, since {} has changed",
                file.display()
            )
        });
        let timer = self.snapshot_timer.map(|it| format!("snapshots: {it}"));
        kubelet.chain(names).chain(manifests).chain(restarts).chain(timer).collect()
    }
}
