//! Changing this node's control plane as one transaction: back up, replace component by component,
//! and on failure put everything back.

mod recovery;

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::config::yaml::{self};
use crate::etcd::Etcd;
use crate::host::paths;
use crate::static_pods::{self, Component};
use crate::upgrade::manifests::Change;
use crate::upgrade::{Backup, Swapper, etcd_guard};
use crate::workflow::{Operation, Record, UnfinishedRollout};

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
        for change in changes {
            prepare(change.component).await?;
            self.replace(change).await?;
            // The next in line would be blamed for an API server that is still on its way back.
            if change.component == Component::Etcd
                && changes.iter().all(|it| it.component != Component::ApiServer)
            {
                self.swapper.await_health_of(&[Component::ApiServer]).await?;
            }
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

    async fn replace(&self, change: &Change) -> Result<()> {
        let (host, component) = (self.swapper.host, change.component);
        let etcd = Etcd::on_this_node(host)?.filter(|_| component == Component::Etcd);
        if let Some(etcd) = &etcd {
            etcd_guard::before_stop(host, etcd).await?;
        }
        let text = yaml::to_string(&change.next)?;
        self.swapper.replace(component, text.as_bytes()).await?;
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
