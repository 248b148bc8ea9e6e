//! What each step does on this machine. None needs the API server or the configuration.

use std::path::Path;
use std::slice;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::backup::replaced_files;
use super::effects::Effects;
use super::static_pod_replacer::{StaticPodReplacer, await_runtime};
use super::{Backup, Executor, LeaseHolder, data};
use crate::cluster::encryption;
use crate::components::kubelet;
use crate::components::static_pods::{self, Component};
use crate::config::yaml;
use crate::etcd::{self, Etcd, Membership};
use crate::io::host::{Host, paths};
use crate::io::kube::Kubeconfig;
use crate::node;
use crate::node::health::{self, KubeletWatch};
use crate::node::record::{
    Action, Direction, InProgress, Record, Settings, Step, StepState, Transaction,
};
use crate::report::error::{Code, Failure};
use crate::report::events::Events;

/// In timeouts of one step: there are four components.
const LEASE_LENGTH: u32 = 4;

pub struct ThisNode {
    host: Host,
    lease: LeaseHolder,
}

impl ThisNode {
    /// `kubeconfig` is `--kubeconfig`.
    pub fn new(host: &Host, kubeconfig: Option<Kubeconfig>) -> Self {
        Self { host: host.clone(), lease: LeaseHolder::new(host, kubeconfig) }
    }

    fn replacer(&self, transaction: &Transaction) -> Result<StaticPodReplacer<'_>> {
        Ok(StaticPodReplacer {
            host: &self.host,
            socket: node::cri_socket(&self.host)?,
            admin: self.lease.kubeconfig()?,
            limit: transaction.timeout.into(),
            spares_api_server: transaction.etcd_is_full,
        })
    }

    async fn apply_alone(&self, transaction: &Transaction, action: &Action) -> Result<()> {
        let host = &self.host;
        match action {
            Action::WriteFiles { files, summaries } => {
                host.write_all(files)?;
                summaries.iter().for_each(|summary| host.events().step(summary));
                Ok(())
            }
            Action::RestartKubelet => {
                kubelet::restart(host).await?;
                self.await_kubelet(transaction).await
            }
            Action::ReplaceComponent { .. } => {
                self.replace(transaction, slice::from_ref(action)).await
            }
            Action::RestartTogether => {
                let replacer = self.replacer(transaction)?;
                replacer.restart_kubelet_without(&Component::ALL[1..], || Ok(())).await
            }
            Action::AwaitHealth => self.await_health(transaction).await,
            Action::StopKubelet => host.stop_service(kubelet::UNIT).await,
            Action::StartKubelet => kubelet::restart(host).await,
            Action::CreateStaging { data_directory } => data::create_staging(host, data_directory),
            Action::StopControlPlane { node, socket, data_directory, .. } => {
                data::stop_control_plane(host, node, socket, data_directory.as_deref()).await
            }
            Action::SwapData { data_directory, old_data } => {
                data::swap(host, data_directory, old_data.as_deref())
            }
        }
    }

    /// None of these components may depend on another of them.
    async fn replace(&self, transaction: &Transaction, actions: &[Action]) -> Result<()> {
        let (replacer, events) = (self.replacer(transaction)?, self.events());
        let (mut manifests, mut verbs) = (Vec::new(), Vec::new());
        for action in actions {
            let Action::ReplaceComponent { component, manifest, is_restart } = action else {
                bail!("{action} cannot be taken together with another step");
            };
            // It would be blamed for an etcd or API server that is still on its way back.
            replacer.await_health_of(component.dependencies()).await?;
            if *component == Component::Etcd {
                self.announce_outage().await;
            }
            manifests.push((*component, yaml::to_string(manifest)?.into_bytes()));
            verbs.push((*component, if *is_restart { "restarted" } else { "replaced" }));
        }
        replacer.install(manifests).await?;
        for (component, verb) in verbs {
            if self.host.is_dry_run() {
                events.step(format!("{component} would be {verb}"));
                continue;
            }
            self.await_new_container(transaction, component).await?;
            if component == Component::Etcd {
                etcd::await_own_member(&self.host, replacer.limit).await?;
            }
            events.step(format!("{component} is {verb} and healthy"));
        }
        Ok(())
    }

    async fn await_new_container(
        &self,
        transaction: &Transaction,
        component: Component,
    ) -> Result<()> {
        self.replacer(transaction)?.await_new_container(component).await?;
        if component == Component::ApiServer
            && let Err(error) = encryption::announce_keys(&self.host).await
        {
            let message = format!(
                "cannot tell the other nodes which encryption keys this API server has: {error:#}"
            );
            self.events().warn("keys-not-announced", message);
        }
        Ok(())
    }

    async fn announce_outage(&self) {
        let Ok(Some(etcd)) = Etcd::on_this_node(&self.host) else { return };
        let Ok(members) = etcd.members().await else { return };
        if members.iter().filter(|it| !it.is_learner).count() < 3 {
            self.events().note("etcd has fewer than three voting members, so the API is away while this one restarts");
        }
    }

    async fn await_kubelet(&self, transaction: &Transaction) -> Result<()> {
        if self.host.is_dry_run() {
            return Ok(());
        }
        KubeletWatch::new(&self.host).until_proven(transaction.timeout.into()).await
    }

    async fn await_health(&self, transaction: &Transaction) -> Result<()> {
        if !node::is_control_plane(&self.host) {
            return Ok(());
        }
        let watched =
            if transaction.etcd_is_full { &[Component::Etcd][..] } else { &Component::ALL };
        self.replacer(transaction)?.await_health_of(watched).await
    }

    fn saved_manifest(
        &self,
        transaction: &Transaction,
        component: Component,
    ) -> Result<Option<Value>> {
        let path = component.manifest_path();
        let saved = Backup::of(transaction).saved(&self.host, &path)?;
        saved.map(|it| static_pods::parse(&path, &it)).transpose()
    }

    /// What the component ran from before this action.
    fn manifest_before(&self, transaction: &Transaction, action: &Action) -> Result<Option<Value>> {
        let Action::ReplaceComponent { component, manifest, .. } = action else { return Ok(None) };
        match transaction.manifest_before(*component, manifest) {
            Some(earlier) => Ok(Some(earlier.clone())),
            None => self.saved_manifest(transaction, *component),
        }
    }

    fn is_modified(&self, transaction: &Transaction, step: &Step) -> Result<bool> {
        let Action::ReplaceComponent { component, .. } = &step.action else {
            return Ok(false);
        };
        let Some(live) = static_pods::read(&self.host, *component)? else { return Ok(false) };
        let saved = self.saved_manifest(transaction, *component)?;
        let must_be_new =
            step.state == StepState::Done && matches!(transaction.direction, Direction::Forward);
        let expected =
            saved.iter().filter(|_| !must_be_new).chain(transaction.manifests_of(*component));
        Ok(!expected.into_iter().any(|it| it["spec"] == live["spec"]))
    }
}

impl Executor<ThisNode> {
    /// The directory of the transaction's backup, if anything was saved in it.
    pub fn saved_backup(&self) -> Option<String> {
        let backup = self.backup().filter(|it| self.effects.host.exists(it.directory()))?;
        Some(backup.directory().display().to_string())
    }
}

impl Effects for ThisNode {
    fn events(&self) -> &Events {
        self.host.events()
    }

    fn in_progress(&self) -> Result<Option<InProgress>> {
        Ok(Record::load(&self.host)?.in_progress)
    }

    fn save(&self, in_progress: Option<InProgress>, settings: Settings) -> Result<()> {
        // Steps hold keys, which a dry run must not leave in its directory.
        if self.host.is_dry_run() {
            return Ok(());
        }
        Record::update(&self.host, |record| {
            record.in_progress = in_progress;
            settings.apply_to(record);
        })
    }

    async fn back_up(&self, transaction: &Transaction) -> Result<()> {
        Backup::of(transaction).take(&self.host, transaction).await
    }

    async fn require_usable_files(&self, plan: &Transaction) -> Result<()> {
        let host = &self.host;
        let written: Vec<_> = plan.steps.iter().flat_map(replaced_files).collect();
        for step in &plan.steps {
            let Action::ReplaceComponent { component, manifest, .. } = &step.action else {
                continue;
            };
            let live = static_pods::read(host, *component)?;
            // A file that only the new manifest names may be made by its own Pod.
            let in_use = live.as_ref().map(health::inputs_of).unwrap_or_default();
            let mut files = health::inputs_of(manifest);
            files.retain(|file| in_use.contains(file) && !written.contains(file));
            if let Some(fault) = health::unusable_input(host, &files) {
                let message = format!("{component} would not start again: {fault}");
                bail!(Failure::new(Code::Preflight, message).next_step(health::PUT_BACK));
            }
            if *component == Component::ApiServer {
                encryption::require_readable_data(host, live.as_ref(), manifest).await?;
            }
        }
        Ok(())
    }

    async fn observe_etcd(&self) -> Result<Membership> {
        let etcd = Etcd::on_this_node(&self.host)?;
        let etcd = etcd.context("this node's etcd.yaml is not the cluster's own etcd")?;
        etcd.observe_until_it_may_stop(self.events()).await
    }

    async fn etcd_is_full(&self) -> bool {
        etcd::is_full(&self.host).await
    }

    async fn hold_lease(&self, transaction: &Transaction) -> Result<()> {
        if !node::is_control_plane(&self.host) || transaction.etcd_is_full {
            return Ok(());
        }
        let length = Duration::from(transaction.timeout) * LEASE_LENGTH;
        self.lease.hold(length, length).await
    }

    async fn release_lease(&self) {
        if node::is_control_plane(&self.host) {
            self.lease.release().await;
        }
    }

    async fn await_node(&self, transaction: &Transaction) -> Result<()> {
        let socket = node::cri_socket(&self.host)?;
        await_runtime(&self.host, &socket, transaction.timeout.into()).await?;
        // A kubelet that is part of the change is its step's to check.
        let is_changed = |step: &Step| match &step.action {
            Action::WriteFiles { files, .. } => {
                step.is_applied()
                    && files.iter().any(|it| it.path == Path::new(paths::KUBELET_CONFIG))
            }
            Action::RestartKubelet => matches!(step.state, StepState::Begun(_)),
            _ => false,
        };
        kubelet::start_if_stopped(&self.host).await?;
        if transaction.steps.iter().any(is_changed) {
            return Ok(());
        }
        self.await_kubelet(transaction).await
    }

    fn was_modified_externally(&self, transaction: &Transaction) -> Result<bool> {
        for step in &transaction.steps {
            if self.is_modified(transaction, step)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn apply(&self, transaction: &Transaction, actions: &[Action]) -> Result<()> {
        match actions {
            [action] => self.apply_alone(transaction, action).await,
            _ => self.replace(transaction, actions).await,
        }
    }

    async fn undo(&self, transaction: &Transaction, action: &Action) -> Result<()> {
        let (host, backup) = (&self.host, Backup::of(transaction));
        match action {
            Action::WriteFiles { files, .. } => {
                backup.require_whole(host)?;
                files.iter().try_for_each(|file| backup.restore(host, &file.path))
            }
            Action::RestartKubelet => kubelet::restart(host).await,
            Action::ReplaceComponent { component, manifest, .. } => {
                let before = match transaction.manifest_before(*component, manifest) {
                    Some(earlier) => yaml::to_string(earlier)?.into_bytes(),
                    None => host.require(backup.place_of(&component.manifest_path()))?,
                };
                self.replacer(transaction)?.install(vec![(*component, before)]).await
            }
            Action::StopKubelet if host.exists(paths::KUBELET_KUBECONFIG) => {
                kubelet::restart(host).await
            }
            Action::CreateStaging { data_directory } => {
                data::remove_staging_or_warn(host, data_directory);
                Ok(())
            }
            Action::StopControlPlane { .. } => backup.restore_missing_manifests(host),
            Action::StopKubelet
            | Action::RestartTogether
            | Action::AwaitHealth
            | Action::StartKubelet
            | Action::SwapData { .. } => Ok(()),
        }
    }

    async fn await_undone(&self, transaction: &Transaction, action: &Action) -> Result<()> {
        match action {
            Action::RestartKubelet => self.await_kubelet(transaction).await,
            Action::ReplaceComponent { component, .. } => {
                self.await_new_container(transaction, *component).await
            }
            _ => Ok(()),
        }
    }

    async fn may_have_started(&self, transaction: &Transaction, step: &Step) -> bool {
        let (Some(component), StepState::Begun(since)) = (step.action.component(), step.state)
        else {
            return true;
        };
        let live = static_pods::read(&self.host, component).ok().flatten();
        let saved = self.manifest_before(transaction, &step.action).ok().flatten();
        if live.zip(saved).is_some_and(|(live, saved)| live["spec"] == saved["spec"]) {
            return false;
        }
        let Ok(socket) = node::cri_socket(&self.host) else { return true };
        health::may_have_served(&self.host, &socket, component, since).await.unwrap_or(true)
    }
}
