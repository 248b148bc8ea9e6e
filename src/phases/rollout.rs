//! Changing this node's control plane as one transaction: back up, replace component by component,
//! and on failure put everything back.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::cluster::Cluster;
use crate::config::yaml;
use crate::error::{Code, Failure, Report};
use crate::etcd::Etcd;
use crate::host::paths;
use crate::static_pods::Component;
use crate::upgrade::manifests::Change;
use crate::upgrade::{Backup, Swapper, etcd_guard};
use crate::workflow::{Record, UnfinishedRollout};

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
        let turn = self.swapper.limit * 2;
        cluster.take_turn(node, turn).await?;
        let outcome = async {
            self.begin(changes, files).await?;
            let replaced = async {
                for change in changes {
                    cluster.take_turn(node, turn).await?;
                    prepare(change.component).await?;
                    self.replace(change).await?;
                }
                anyhow::Ok(())
            };
            match replaced.await {
                Ok(()) => Ok(()),
                Err(error) => Err(self.roll_back(error).await),
            }
        };
        let outcome = outcome.await;
        // With the API server gone for good, the turn ends by itself.
        let released = cluster.end_turn(node).await;
        outcome.and(released)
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
    pub async fn recover(&self) -> Result<()> {
        let host = self.swapper.host;
        host.events().note(
            "an earlier run was interrupted while it replaced components; checking what it left",
        );
        let recovered = async {
            for component in Component::ALL {
                // It may have been killed before the kubelet had acted on the manifest.
                if self.was_replaced(component)? && !self.swapper.runs_current(component).await? {
                    self.swapper
                        .replace(component, &host.require(component.manifest_path())?)
                        .await?;
                }
            }
            self.swapper.await_health().await
        };
        match recovered.await {
            Ok(()) => Ok(()),
            Err(error) => Err(self.roll_back(error).await),
        }
    }

    async fn begin(&self, changes: &[&Change], files: &[PathBuf]) -> Result<()> {
        let (host, backup) = (self.swapper.host, self.backup);
        if host.is_dry_run() {
            host.events().step(format!("would back up to {}", backup.folder().display()));
            return Ok(());
        }
        let etcd = Etcd::on_this_node(host)?;
        if let Some(etcd) = etcd.as_ref().filter(|_| !host.exists(backup.snapshot_path())) {
            etcd_guard::check_space(host, etcd).await?;
            backup.begin(host)?;
            etcd.snapshot(host, &backup.snapshot_path())
                .await
                .context("cannot take a snapshot of etcd")?;
        }
        backup.begin(host)?;
        for path in changes
            .iter()
            .map(|change| change.component.manifest_path())
            .chain(files.iter().cloned())
        {
            backup.save(host, &path)?;
        }
        let contents = if etcd.is_some() {
            "manifests, certificates and a verified etcd snapshot"
        } else {
            "manifests and certificates"
        };
        host.events().step(format!("saved {contents} in {}", backup.folder().display()));
        Record::update(host, |record| {
            record.rollout.get_or_insert(UnfinishedRollout {
                backup: backup.folder().to_owned(),
                etcd_is_settled: false,
            });
        })
    }

    async fn replace(&self, change: &Change) -> Result<()> {
        let (host, component) = (self.swapper.host, change.component);
        let etcd = Etcd::on_this_node(host)?.filter(|_| component == Component::Etcd);
        if let Some(etcd) = &etcd {
            etcd_guard::before_stop(host, etcd).await?;
        }
        self.swapper.replace(component, yaml::to_string(&change.next)?.as_bytes()).await?;
        if let Some(etcd) = etcd.filter(|_| !host.is_dry_run()) {
            etcd_guard::await_members(host, &etcd, self.swapper.limit).await?;
            // A newer etcd may have changed its data, which the older one could not read.
            Record::update(host, |record| {
                record.manifests.insert(component.name().to_owned(), change.rendered.clone());
                record.rollout.iter_mut().for_each(|rollout| rollout.etcd_is_settled = true);
            })?;
        }
        host.events().step(format!("{component} is replaced and healthy"));
        Ok(())
    }

    /// Returns `cause`, together with how the rollback went.
    async fn roll_back(&self, cause: anyhow::Error) -> anyhow::Error {
        let (host, cause) = (self.swapper.host, Report::from(&cause));
        host.events().step("that failed, so the previous manifests and certificates go back");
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
