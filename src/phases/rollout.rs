//! Changing this node's control plane as one transaction: back up, replace component by component,
//! and on failure put everything back.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::cluster::Cluster;
use crate::config::yaml::{self, Limits};
use crate::error::{Code, Failure, Report};
use crate::etcd::Etcd;
use crate::host::paths;
use crate::node;
use crate::static_pods::{self, Component};
use crate::upgrade::manifests::{Change, unified_diff};
use crate::upgrade::{Backup, Swapper, etcd_guard};
use crate::workflow::{Record, UnfinishedRollout};

const DIFF_CONTEXT: usize = 3;

/// A rollback needs no cluster and no configuration, so it works with the API server down.
pub struct Rollout<'a> {
    pub swapper: Swapper<'a>,
    pub backup: &'a Backup,
}

impl Rollout<'_> {
    /// Applies the changes that are needed. `prepare` runs before each replacement, and may rewrite
    /// any of `files`.
    pub async fn run(
        &self,
        cluster: &Cluster,
        node: &str,
        changes: &[&Change],
        files: &[PathBuf],
        prepare: impl AsyncFn(Component) -> Result<()>,
    ) -> Result<()> {
        let turn = self.swapper.limit * 4;
        cluster.take_turn(node, turn).await?;
        let outcome = async {
            self.begin(changes, files).await?;
            let replaced = async {
                let with_api_server = changes.iter().any(|it| it.component == Component::ApiServer);
                for change in changes {
                    prepare(change.component).await?;
                    self.replace(change, with_api_server).await?;
                    if change.component == Component::ApiServer {
                        // The turn is long, so failing to extend it is no reason to roll back.
                        cluster
                            .take_turn(node, turn)
                            .await
                            .unwrap_or_else(|error| cluster.events().detail(error));
                    }
                }
                // Those that were not replaced may have given up while the API was away.
                self.swapper.await_health().await
            };
            match replaced.await {
                Ok(()) => Ok(()),
                Err(error) => Err(self.roll_back(error).await),
            }
        };
        let outcome = outcome.await;
        end_turn(cluster, node).await;
        outcome
    }

    /// Ends the transaction: from here on nothing is rolled back.
    pub fn commit(&self, changes: &[Change]) -> Result<()> {
        Record::update(self.swapper.host, |record| {
            record.rollout = None;
            let rendered = changes
                .iter()
                .map(|change| (change.component.name().to_owned(), change.rendered.clone()));
            record.manifests.extend(rendered);
        })
    }

    /// After an interrupted run: lets it go on if what it left is healthy, and otherwise rolls back.
    /// Returns false, and forgets the rollout, if someone else has changed the manifests since.
    pub async fn recover(&self, unfinished: &UnfinishedRollout) -> Result<bool> {
        let host = self.swapper.host;
        if self.was_overtaken(unfinished)? {
            let backup = self.backup.folder().display();
            host.events().note(format!("the manifests have changed since an upgrade was interrupted here, so its backup {backup} is not used"));
            return Record::update(host, |record| record.rollout = None).map(|()| false);
        }
        host.events().note(
            "an earlier run was interrupted while it replaced components; checking what it left",
        );
        // Not being able to look is no sign that the upgrade failed.
        self.swapper.await_kubelet_and_runtime().await?;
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
            end_turn(&cluster, &node::name(host)?.unwrap_or_else(|| host.hostname())).await;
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
        Record::update(self.swapper.host, |record| {
            record.rollout.iter_mut().for_each(|rollout| rollout.etcd_is_settled = true)
        })
    }

    async fn begin(&self, changes: &[&Change], files: &[PathBuf]) -> Result<()> {
        let (host, backup) = (self.swapper.host, self.backup);
        if host.is_dry_run() {
            host.events().step(format!("would back up to {}", backup.folder().display()));
            return Ok(());
        }
        let etcd = Etcd::on_this_node(host)?;
        backup.create(host)?;
        if let Some(etcd) = etcd.as_ref().filter(|_| !host.exists(backup.snapshot_path())) {
            etcd_guard::check_space(host, etcd).await?;
            etcd.snapshot(host, &backup.snapshot_path())
                .await
                .context("cannot take a snapshot of etcd")?;
        }
        for path in changes
            .iter()
            .map(|change| change.component.manifest_path())
            .chain(files.iter().cloned())
        {
            backup.save(host, &path)?;
        }
        backup.complete(host)?;
        let contents = if etcd.is_some() {
            "manifests, certificates and a verified etcd snapshot"
        } else {
            "manifests and certificates"
        };
        host.events().step(format!("saved {contents} in {}", backup.folder().display()));
        Record::update(host, |record| {
            let new = UnfinishedRollout {
                backup: backup.folder().to_owned(),
                intended: Default::default(),
                etcd_is_settled: false,
            };
            let intended = changes
                .iter()
                .map(|change| (change.component.name().to_owned(), change.next.clone()));
            record.rollout.get_or_insert(new).intended.extend(intended);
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
            Record::update(host, |record| {
                drop(record.manifests.insert(component.name().to_owned(), change.rendered.clone()))
            })?;
            etcd_guard::await_members(host, &etcd, self.swapper.limit).await?;
        }
        if host.is_dry_run() {
            host.events().step(format!("would replace {component}"));
            host.events().output(unified_diff(change, DIFF_CONTEXT)?);
        } else {
            host.events().step(format!("{component} is replaced and healthy"));
        }
        Ok(())
    }

    /// Returns `cause`, together with how the rollback went.
    async fn roll_back(&self, cause: anyhow::Error) -> anyhow::Error {
        let (host, cause) = (self.swapper.host, Report::from(&cause));
        let headline = cause.message.lines().next().unwrap_or_default().trim_end_matches(':');
        host.events()
            .step(format!("{headline}; putting the previous manifests and certificates back"));
        let backup = self.backup.folder().display();
        match self.restore().await {
            Ok(()) => Failure::new(Code::RolledBack, format!("{}\nRolled back: the previous version is serving again.", cause.message))
                .next_step(cause.next_step.unwrap_or("mend the cause and run this command again".to_owned())),
            Err(error) => Failure::new(Code::RollbackFailed, format!("{}\nThe rollback failed too: {error:#}", cause.message))
                .next_step(format!("run this command again to retry it; the previous files and etcd's snapshot are in {backup}")),
        }
        .into()
    }

    async fn restore(&self) -> Result<()> {
        let host = self.swapper.host;
        if host.is_dry_run() {
            return Ok(());
        }
        for path in
            self.backup.originals(host)?.iter().filter(|path| !path.starts_with(paths::MANIFESTS))
        {
            self.backup.restore(host, path)?;
        }
        let keeps_etcd = Record::load(host)?.rollout.is_some_and(|rollout| rollout.etcd_is_settled);
        // etcd first, since nothing is healthy without it; then the API server's clients, which
        // may never be newer than it.
        let mut failure = Ok(());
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
                failure = failure.and(self.swapper.replace(component, &text).await);
            }
        }
        failure?;
        self.swapper.await_health().await?;
        Record::update(host, |record| record.rollout = None)
    }

    fn was_replaced(&self, component: Component) -> Result<bool> {
        let (host, path) = (self.swapper.host, component.manifest_path());
        Ok(self
            .backup
            .saved(host, &path)?
            .is_some_and(|saved| host.read(&path).ok().flatten() != Some(saved)))
    }
}

async fn end_turn(cluster: &Cluster, node: &str) {
    if let Err(error) = cluster.end_turn(node).await {
        let message =
            format!("other nodes have to wait until this node's turn runs out: {error:#}");
        cluster.events().warn("turn-not-ended", message);
    }
}
