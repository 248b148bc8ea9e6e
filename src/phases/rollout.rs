//! Changing this node's control plane as one transaction: back up, replace component by component,
//! and on failure put everything back.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::config::yaml::{self, Limits};
use crate::error::{Code, Failure, Report};
use crate::etcd::Etcd;
use crate::host::paths;
use crate::static_pods::{self, Component};
use crate::upgrade::manifests::Change;
use crate::upgrade::{Backup, Swapper, etcd_guard};
use crate::workflow::{Operation, Record, UnfinishedRollout};
use crate::{kubelet, node};

/// A rollback needs no cluster and no configuration, so it works with the API server down.
pub struct Rollout<'a> {
    pub operation: Operation,
    pub swapper: Swapper<'a>,
    pub backup: &'a Backup,
}

impl Rollout<'_> {
    /// Applies the changes. `prepare` runs before each replacement, and may rewrite any of `files`.
    pub async fn run(
        &self,
        cluster: &Cluster,
        node: &str,
        changes: &[&Change],
        files: &[PathBuf],
        prepare: impl AsyncFn(Component) -> Result<()>,
    ) -> Result<()> {
        self.take_turn(cluster, node).await?;
        let outcome = async {
            self.begin(changes, files).await?;
            match self.replace_all(cluster, node, changes, prepare).await {
                Ok(()) => Ok(()),
                Err(error) => Err(self.roll_back(error).await),
            }
        };
        let outcome = outcome.await;
        cluster.end_turn_or_warn(node).await;
        outcome
    }

    pub async fn take_turn(&self, cluster: &Cluster, node: &str) -> Result<()> {
        cluster.take_turn(node, self.swapper.limit * 4).await
    }

    /// For a caller that has the turn and has begun, and that rolls back if this fails.
    pub async fn replace_all(
        &self,
        cluster: &Cluster,
        node: &str,
        changes: &[&Change],
        prepare: impl AsyncFn(Component) -> Result<()>,
    ) -> Result<()> {
        let with_api_server = changes.iter().any(|it| it.component == Component::ApiServer);
        for change in changes {
            prepare(change.component).await?;
            self.replace(change, with_api_server).await?;
            if change.component == Component::ApiServer {
                // The turn is long, so failing to extend it is no reason to roll back.
                self.take_turn(cluster, node)
                    .await
                    .unwrap_or_else(|error| cluster.events().detail(error));
            }
        }
        // Those that were not replaced may have given up while the API was away.
        self.swapper.await_health().await
    }

    /// Ends the transaction: from here on nothing is rolled back.
    pub fn commit(&self, changes: &[Change]) -> Result<()> {
        Record::update(self.swapper.host, |record| {
            record.rollout = None;
            record.manifests.extend(by_name(changes, |it| &it.rendered));
        })
    }

    /// After an interrupted run: lets it go on if what it left is healthy, and otherwise rolls back.
    /// Returns false, and forgets the rollout, if someone else has changed the manifests since.
    pub async fn recover(&self, unfinished: &UnfinishedRollout) -> Result<bool> {
        let host = self.swapper.host;
        if self.was_overtaken(unfinished)? {
            let backup = self.backup.folder().display();
            host.events().note(format!("the manifests have changed since a run was interrupted here, so its backup {backup} is not used"));
            return Record::update(host, |record| record.rollout = None).map(|()| false);
        }
        host.events().note(
            "an earlier run was interrupted while it replaced components; checking what it left",
        );
        // Not being able to look is no sign that the run failed, unless the kubelet was part of it.
        match self.swapper.await_kubelet_and_runtime().await {
            Err(cause) if self.has_changed(paths::KUBELET_CONFIG)? => {
                return Err(self.roll_back(cause).await);
            }
            result => result?,
        }
        self.undo_half_renewals()?;
        // Nor is it a sign if what the new components rest on is slow to return.
        for component in [Component::Etcd, Component::ApiServer] {
            if self.was_replaced(component)? {
                break;
            }
            self.swapper.await_health_of(&[component]).await?;
        }
        let recovered = async {
            for component in Component::ALL {
                if !self.was_replaced(component)? {
                    continue;
                }
                self.swapper.await_successor(component).await?;
                if component == Component::Etcd {
                    self.settle_etcd()?;
                }
            }
            self.swapper.await_health().await
        };
        let Err(cause) = recovered.await else { return Ok(true) };
        let failure = self.roll_back(cause).await;
        if let Ok(cluster) = host.connect(self.swapper.admin, Duration::ZERO).await {
            cluster.end_turn_or_warn(&node::own_name(host)?).await;
        }
        Err(failure)
    }

    fn was_overtaken(&self, unfinished: &UnfinishedRollout) -> Result<bool> {
        let host = self.swapper.host;
        for component in Component::ALL {
            let Some(saved) = self.backup.saved(host, &component.manifest_path())? else {
                continue;
            };
            let Some(live) = static_pods::read(host, component)? else { continue };
            let saved = yaml::documents(component.name(), &saved, Limits::CONFIGURATION)?;
            let ours = saved.iter().chain(unfinished.intended.get(component.name()));
            if !ours.into_iter().any(|manifest| manifest["spec"] == live["spec"]) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A key is renewed before its certificate, and neither is of use without the other.
    fn undo_half_renewals(&self) -> Result<()> {
        let host = self.swapper.host;
        for key in self
            .backup
            .originals(host)?
            .iter()
            .filter(|path| path.extension().is_some_and(|ending| ending == "key"))
        {
            let certificate = key.with_extension("crt");
            if self.backup.saved(host, &certificate)? == host.read(&certificate)? {
                self.backup.restore(host, key)?;
            }
        }
        Ok(())
    }

    /// A newer etcd may have changed its data, which the older one could not read.
    fn settle_etcd(&self) -> Result<()> {
        let (host, path) = (self.swapper.host, Component::Etcd.manifest_path());
        let before =
            self.backup.saved(host, &path)?.map(|it| static_pods::parse(&path, &it)).transpose()?;
        let now = static_pods::read(host, Component::Etcd)?;
        let [before, now] = [&before, &now].map(|it| it.as_ref().and_then(static_pods::image));
        if self.operation != Operation::Upgrade && before == now {
            return Ok(());
        }
        Record::update(host, |record| {
            let Some(rollout) = &mut record.rollout else { return };
            rollout.etcd_is_settled = true;
            let name = Component::Etcd.name();
            record
                .manifests
                .extend(rollout.rendered.get(name).map(|it| (name.to_owned(), it.clone())));
        })
    }

    /// Saves the manifests and `files`, and from then on an interrupted run is recovered.
    pub async fn begin(&self, changes: &[&Change], files: &[PathBuf]) -> Result<()> {
        let (host, backup) = (self.swapper.host, self.backup);
        if host.is_dry_run() {
            host.events().step(format!("would back up to {}", backup.folder().display()));
            return Ok(());
        }
        let changes_etcd =
            changes.iter().any(|it| it.component == Component::Etcd && it.is_needed());
        let etcd = Etcd::on_this_node(host)?
            .filter(|_| changes_etcd || self.operation == Operation::Upgrade);
        backup.create(host)?;
        if let Some(etcd) = etcd.as_ref().filter(|_| !host.exists(backup.snapshot_path())) {
            etcd_guard::check_space(host, etcd, paths::BACKUPS.as_ref()).await?;
            etcd.save_snapshot(host, &backup.snapshot_path()).await?;
        }
        for path in changes
            .iter()
            .map(|change| change.component.manifest_path())
            .chain(files.iter().cloned())
        {
            backup.save(host, &path)?;
        }
        backup.complete(host)?;
        let contents = match etcd {
            Some(_) => "manifests, certificates and a verified etcd snapshot",
            None => "the files that will change",
        };
        host.events().step(format!("saved {contents} in {}", backup.folder().display()));
        Record::update(host, |record| {
            let rollout = record.rollout.get_or_insert(UnfinishedRollout {
                operation: self.operation,
                backup: backup.folder().to_owned(),
                intended: Default::default(),
                rendered: Default::default(),
                etcd_is_settled: false,
            });
            rollout.intended.extend(by_name(changes.iter().copied(), |it| &it.next));
            rollout.rendered.extend(by_name(changes.iter().copied(), |it| &it.rendered));
        })
    }

    async fn replace(&self, change: &Change, with_api_server: bool) -> Result<()> {
        let (host, component) = (self.swapper.host, change.component);
        let etcd = Etcd::on_this_node(host)?.filter(|_| component == Component::Etcd);
        if let Some(etcd) = &etcd {
            etcd_guard::before_stop(host, etcd).await?;
        }
        let text = yaml::to_string(&change.next)?;
        match etcd.is_some() && with_api_server {
            true => self.swapper.replace_etcd_and_end_api_server(text.as_bytes()).await?,
            false => self.swapper.replace(component, text.as_bytes()).await?,
        }
        if let Some(etcd) = etcd.filter(|_| !host.is_dry_run()) {
            self.settle_etcd()?;
            etcd_guard::await_members(host, &etcd, self.swapper.limit).await?;
        }
        let verb = if change.is_needed() { "replaced" } else { "restarted" };
        host.events().step(match host.is_dry_run() {
            true => format!("{component} would be {verb}"),
            false => format!("{component} is {verb} and healthy"),
        });
        Ok(())
    }

    /// Returns `cause`, together with how the rollback went.
    pub async fn roll_back(&self, cause: anyhow::Error) -> anyhow::Error {
        let (host, cause) = (self.swapper.host, Report::from(&cause));
        let headline = cause.message.lines().next().unwrap_or_default().trim_end_matches(':');
        host.events().step(format!("{headline}; putting the previous files back"));
        let backup = self.backup.folder().display();
        let state = match self.operation {
            Operation::Upgrade => "the previous version is serving",
            _ => "this node is healthy with its previous files",
        };
        match self.restore().await {
            Ok(()) => Failure::new(
                Code::RolledBack,
                format!("{}\nRolled back: {state} again.", cause.message),
            )
            .next_step(
                cause.next_step.unwrap_or("mend the cause and run this command again".to_owned()),
            ),
            Err(error) => Failure::new(
                Code::RollbackFailed,
                format!("{}\nThe rollback failed too: {error:#}", cause.message),
            )
            .next_step(format!(
                "see `kubestrap doctor`, and run this command again; the previous files are in {backup}"
            )),
        }
        .into()
    }

    async fn restore(&self) -> Result<()> {
        let host = self.swapper.host;
        if host.is_dry_run() {
            return Ok(());
        }
        let has_kubelet = self.backup.saved(host, paths::KUBELET_CONFIG.as_ref())?.is_some()
            && self.operation == Operation::Reconfigure;
        for path in
            self.backup.originals(host)?.iter().filter(|path| !path.starts_with(paths::MANIFESTS))
        {
            self.backup.restore(host, path)?;
        }
        let mut outcome = Ok(());
        if has_kubelet {
            kubelet::restart(host).await?;
            outcome = self.swapper.await_kubelet_and_runtime().await;
        }
        let keeps_etcd = Record::load(host)?.rollout.is_some_and(|rollout| rollout.etcd_is_settled);
        // etcd first, since nothing is healthy without it; then the API server's clients, which
        // may never be newer than it.
        let mut is_all_back = true;
        for component in [
            Component::Etcd,
            Component::Scheduler,
            Component::ControllerManager,
            Component::ApiServer,
        ] {
            let saved = self.backup.saved(host, &component.manifest_path())?;
            let wanted =
                self.was_replaced(component)? && !(component == Component::Etcd && keeps_etcd);
            if let Some(text) = saved.filter(|_| wanted) {
                outcome = outcome.and(self.swapper.replace(component, &text).await);
                is_all_back &= !self.was_replaced(component)?;
            }
        }
        if outcome.is_ok() {
            outcome = self.swapper.await_health().await;
        }
        // With every file back, what is still wrong was wrong before, and the next run may be its cure.
        if outcome.is_ok() || is_all_back && self.operation != Operation::Upgrade {
            Record::update(host, |record| record.rollout = None)?;
            Record::finish(host, self.operation)?;
        }
        outcome
    }

    fn was_replaced(&self, component: Component) -> Result<bool> {
        self.has_changed(component.manifest_path())
    }

    /// Whether the file differs from its copy in the backup.
    pub fn has_changed(&self, path: impl AsRef<Path>) -> Result<bool> {
        let (host, path) = (self.swapper.host, path.as_ref());
        Ok(self
            .backup
            .saved(host, path)?
            .is_some_and(|saved| host.read(path).ok().flatten() != Some(saved)))
    }
}

fn by_name<'a>(
    changes: impl IntoIterator<Item = &'a Change>,
    pick: fn(&Change) -> &Value,
) -> impl Iterator<Item = (String, Value)> {
    let entries =
        changes.into_iter().map(move |it| (it.component.name().to_owned(), pick(it).clone()));
    entries.filter(|(_, manifest)| !manifest.is_null())
}
