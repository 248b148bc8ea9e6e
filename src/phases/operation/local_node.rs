//! This node, as every procedure sees it and changes it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;

use crate::cluster::operation::keys::KeyDirectory;
use crate::cluster::{access, nodes, stored_config};
use crate::components::kubelet;
use crate::components::static_pods::{self, Component};
use crate::config::{ClusterConfiguration, Endpoint, Timeouts};
use crate::io::host::{Host, PlannedFile, paths};
use crate::io::kube::{Cluster, Http};
use crate::node::preflight::Checks;
use crate::node::record::{Action, ChangeKind, Settings, Step, Transaction};
use crate::node::{self, health};
use crate::pki::{KeyPool, Pki};
use crate::rollout::{Backup, Rollout};

const PHASE: &str = "stage";

pub struct LocalNode {
    pub host: Host,
    pub name: String,
    pub is_control_plane: bool,
    /// This node's own API server, or on a worker the cluster's.
    pub api: Cluster,
    pub cluster: ClusterConfiguration,
    keys: KeyPool,
}

/// One stage's changes to a node. They are made in one transaction, and only as far as they are due.
#[derive(Default)]
pub struct Change {
    pub files: Vec<PlannedFile>,
    /// Files that are in place already, and that `components` may not have read yet.
    pub written: Vec<PathBuf>,
    /// Those that have to read the files anew, in order.
    pub components: Vec<Component>,
    /// For those that also get another manifest.
    pub manifests: BTreeMap<Component, Value>,
    pub restarts_kubelet: bool,
    pub on_commit: Settings,
}

impl LocalNode {
    /// A worker turns to `fallback` if its own way to the cluster is gone.
    pub async fn connect(host: &Host, fallback: Option<&Endpoint>) -> Result<Self> {
        Checks::require_root(host)?;
        let is_control_plane = node::is_control_plane(host);
        let mut kubeconfig = if is_control_plane {
            access::kubeconfig(host, None)?
        } else {
            access::as_kubelet(host)?
        };
        if let Some(server) = fallback.filter(|_| !is_control_plane)
            && !Http::for_kubeconfig(&kubeconfig).await?.is_ready().await
        {
            kubeconfig.set_server(&server.url());
        }
        let api = host.connect(&kubeconfig, Timeouts::default().kubernetes_api_call).await?;
        let cluster = stored_config::load_of_any_release(&api).await?;
        let keys = KeyPool::new(cluster.key_algorithm());
        Ok(Self {
            host: host.clone(),
            name: node::own_name(host)?,
            is_control_plane,
            api,
            cluster,
            keys,
        })
    }

    pub fn pki(&self) -> Pki<'_> {
        self.pki_with(&self.cluster)
    }

    pub fn pki_with<'a>(&'a self, cluster: &'a ClusterConfiguration) -> Pki<'a> {
        Pki::new(&self.host, cluster, &self.keys)
    }

    pub fn key_directory(&self) -> KeyDirectory<'_> {
        KeyDirectory::of(&self.host, &self.cluster)
    }

    pub fn manifest(&self, component: Component) -> Result<Value> {
        let manifest = static_pods::read(&self.host, component)?;
        manifest
            .ok_or_else(|| anyhow::anyhow!("{} is missing", component.manifest_path().display()))
    }

    /// Returns once all that has restarted is healthy, and a restarted kubelet has reached the API.
    pub async fn apply(&self, rollout: &Rollout, change: Change) -> Result<()> {
        let (steps, backup) = (self.steps(&change).await?, Backup::new(ChangeKind::Stage));
        if !steps.is_empty() {
            let transaction = Transaction::new(ChangeKind::Stage, backup.directory(), steps);
            rollout.begin(Transaction { on_commit: change.on_commit, ..transaction }).await?;
            rollout.run_phase(PHASE).await?;
        }
        if change.restarts_kubelet {
            // By then the old kubelet is gone, so no renewal can be its.
            let since = self.host.service_start(kubelet::UNIT).await.unwrap_or_else(Timestamp::now);
            nodes::await_lease_renewal(&self.api, &self.name, since).await?;
        }
        rollout.commit()
    }

    async fn steps(&self, change: &Change) -> Result<Vec<Step>> {
        let (host, mut steps, mut files) = (&self.host, Vec::new(), Vec::new());
        for file in &change.files {
            if host.read(&file.path)?.as_deref() != Some(file.content.as_bytes()) {
                files.push(file.clone());
            }
        }
        let has_new_files = !files.is_empty();
        if has_new_files {
            let names = Vec::from_iter(files.iter().map(|it| {
                it.path.strip_prefix(paths::KUBERNETES).unwrap_or(&it.path).to_string_lossy()
            }));
            let summaries = vec![format!("wrote {}", names.join(", "))];
            steps.push(Step::new(PHASE, Action::WriteFiles { files, summaries }));
        }
        let paths =
            Vec::from_iter(change.files.iter().map(|it| &it.path).chain(&change.written).cloned());
        for &component in change.components.iter().filter(|_| self.is_control_plane) {
            let live = self.manifest(component)?;
            let mut step = match change.manifests.get(&component).filter(|next| **next != live) {
                Some(next) => Step::replace(PHASE, component, &live, next),
                None if has_new_files => Step::restart(PHASE, component, live),
                None if health::started_before(host, component, &paths).await == Some(false) => {
                    continue;
                }
                None => Step::restart(PHASE, component, live).with_nothing_to_undo(),
            };
            let previous = steps.last().and_then(|it| it.action.component());
            step.runs_with_previous =
                component == Component::Scheduler && previous == Some(Component::ControllerManager);
            steps.push(step);
        }
        if self.is_control_plane && steps.iter().any(|it| it.action.component().is_some()) {
            steps.push(Step::new(PHASE, Action::AwaitHealth));
        }
        steps.extend(change.restarts_kubelet.then(|| Step::new(PHASE, Action::RestartKubelet)));
        Ok(steps)
    }
}
