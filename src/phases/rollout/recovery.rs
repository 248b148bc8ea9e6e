//! Going on after an interrupted rollout, or putting back what it has replaced.

use std::time::Duration;

use anyhow::Result;

use super::Rollout;
use crate::config::yaml::{self, Limits};
use crate::error::{Code, Failure, Report};
use crate::host::paths;
use crate::static_pods::{self, Component};
use crate::workflow::{Operation, Record, UnfinishedRollout};
use crate::{kubelet, node};

impl Rollout<'_> {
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
}
