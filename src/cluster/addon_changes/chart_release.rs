//! Changing a chart's release through helm. helm neither waits nor prunes here: the life cycle does
//! both, in the same way for every kind of addon.

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use super::plan::{Installed, Plan};
use super::prune::{self, Pruning};
use super::{Addons, ids_of, keys, locate, read_all};
use crate::cluster::addons::chart::Chart;
use crate::cluster::addons::release::Release;
use crate::cluster::addons::{MadeRevision, StoredAddon, USUAL_TIMEOUT};
use crate::io::helm::{Helm, ReleaseTarget};
use crate::io::kube::ObjectId;
use crate::report::error::{Code, Report};

impl Addons<'_> {
    /// Installs or upgrades it, and notes in `now` what that has made, also if it fails.
    pub(super) async fn upgrade_release(
        &self,
        plan: &Plan,
        chart: &Chart,
        now: &mut Installed,
        wanted: &[ObjectId],
    ) -> Result<()> {
        let mut release = self.release(&now.entry).await?;
        if release.latest().is_some_and(|it| it.is_unfinished()) {
            self.recover(chart, now, &release).await?;
            release = self.release(&now.entry).await?;
            // The file may have gone back to what the recovery has restored.
            if now
                .state
                .revision
                .as_ref()
                .is_some_and(|made| made.digest.as_ref() == Some(&chart.digest))
            {
                return Ok(());
            }
        }
        self.keep_from_helm(&release, wanted).await?;
        self.hand_over(plan, &release, wanted).await?;
        let upgraded =
            chart.helm().await?.upgrade(&self.target(&release), &chart.input().await?).await;
        upgraded.map_err(|error| without_values(chart, error))?;
        let made = |number| MadeRevision { number, digest: Some(chart.digest.clone()) };
        now.state.revision = self.release(&now.entry).await?.latest().map(|it| made(it.number));
        Ok(())
    }

    /// The revision to go back to if a change that begins now fails.
    pub(super) async fn fallback(&self, now: &Installed) -> Result<Option<MadeRevision>> {
        let release = self.release(&now.entry).await?;
        let Some(deployed) = release.revisions.iter().rfind(|it| it.is_deployed()) else {
            return Ok(None);
        };
        let made = now.state.revision.clone().filter(|it| it.number == deployed.number);
        Ok(made.or(Some(MadeRevision { number: deployed.number, digest: None })))
    }

    /// Uninstalling a first revision that never finished could take a working network away, so that
    /// one is only forgotten. The next install adopts its objects.
    async fn recover(&self, chart: &Chart, now: &mut Installed, release: &Release) -> Result<()> {
        let Some(latest) = release.latest() else { return Ok(()) };
        self.cluster.events().step(format!(
            "recovering the release {}, which was left {}",
            release.name, latest.status
        ));
        now.entry.objects.extend(ids_of(&release.objects()?)?);
        if now.state.fallback.is_some() && latest.status != "uninstalling" {
            return self.roll_back(chart, now).await.map(drop);
        }
        for revision in &release.revisions {
            revision.forget(self.cluster).await?;
        }
        (now.state.revision, now.state.fallback) = (None, None);
        Ok(())
    }

    /// Returns the objects that it has then.
    pub(super) async fn roll_back(
        &self,
        chart: &Chart,
        now: &mut Installed,
    ) -> Result<Vec<ObjectId>> {
        let release = self.release(&now.entry).await?;
        let fallback = now.state.fallback.clone().context("it has no earlier revision")?;
        let (Some(earlier), Some(latest)) = (release.revision(fallback.number), release.latest())
        else {
            return Err(anyhow!("Helm no longer has its revision {}", fallback.number));
        };
        // helm may have failed before it made a revision.
        if latest.number != earlier.number {
            let (restored, present) =
                (earlier.manifests()?, keys(&ids_of(latest.manifests()?.objects())?));
            // Helm 3 gives up at an object that still exists although the latest revision has dropped it.
            let dropped: Vec<_> = restored
                .objects()
                .filter(|it| ObjectId::of(it).is_ok_and(|id| !present.contains(&id.key())))
                .collect();
            if !dropped.is_empty() {
                latest.add_objects(self.cluster, &dropped).await?;
            }
            self.keep_from_helm(&release, &ids_of(&release.objects()?)?).await?;
            let rolled_back =
                chart.helm().await?.roll_back(&self.target(&release), earlier.number).await;
            rolled_back.map_err(|error| without_values(chart, error))?;
        }
        let release = self.release(&now.entry).await?;
        now.state.revision =
            release.latest().map(|it| MadeRevision { number: it.number, ..fallback });
        now.state.fallback.clone_from(&now.state.revision);
        self.objects_of_release(&now.state, &now.entry.objects, &release.objects()?).await
    }

    /// `helm uninstall` runs the chart's hooks, but spares nothing. So where something of the release
    /// is to be kept, Helm only forgets it, and the caller deletes the rest.
    pub(super) async fn uninstall(&self, entry: &StoredAddon, pruning: &Pruning) -> Result<()> {
        let release = self.release(entry).await?;
        // Helm goes by the annotation in its own copy of an object, not by the live one.
        let mut objects = release.objects()?;
        objects.retain(|it| !prune::is_kept_by_helm(it));
        let at_risk = keys(&locate(self.cluster, &ids_of(&objects)?).await?);
        let needs_sparing = |(id, _): &(ObjectId, prune::Spared)| at_risk.contains(&id.key());
        let is_whole = !pruning.kept.iter().any(needs_sparing)
            && release.latest().is_some_and(|it| it.status != "uninstalled");
        if is_whole {
            let helm =
                Helm::find(self.host, &format!("to remove the chart of addon {}", entry.name))?;
            return helm.uninstall(&self.target(&release)).await;
        }
        let in_use = pruning.kept.iter().filter(|(_, why)| *why == prune::Spared::InUse);
        self.forget(&release, &Vec::from_iter(in_use.map(|(id, _)| id))).await
    }

    /// Helm forgets the release. `taken_over` are its objects that other addons have now.
    pub(super) async fn forget(&self, release: &Release, taken_over: &[&ObjectId]) -> Result<()> {
        for live in
            read_all(self.cluster, taken_over).await?.iter().filter(|it| release.has_marked(it))
        {
            self.annotate(live, &prune::without_helms_marks(live)).await?;
        }
        for revision in &release.revisions {
            revision.forget(self.cluster).await?;
        }
        Ok(())
    }

    /// helm deletes what a revision drops at once. `wanted` is only a forecast, so all that holds data is included.
    async fn keep_from_helm(&self, release: &Release, wanted: &[ObjectId]) -> Result<()> {
        let (wanted, mut at_risk) = (keys(&locate(self.cluster, wanted).await?), Vec::new());
        let deployed = release.revisions.iter().filter(|it| it.is_deployed());
        for manifests in deployed.chain(release.latest()).map(|it| it.manifests()) {
            for object in manifests?.objects() {
                let id = self.cluster.locate(&ObjectId::of(object)?).await?;
                at_risk.extend(
                    (prune::holds_data(object) || !wanted.contains(&id.key())).then_some(id),
                );
            }
        }
        for live in read_all(self.cluster, &Vec::from_iter(&at_risk)).await? {
            if !prune::is_kept_by_helm(&live) {
                self.annotate(&live, &prune::deferral()).await?;
            }
        }
        Ok(())
    }

    /// helm refuses an object that is not marked as the release's. Those that another of our addons is
    /// giving up, as when a chart replaces manifests, are marked so.
    async fn hand_over(&self, plan: &Plan, release: &Release, wanted: &[ObjectId]) -> Result<()> {
        let staying = plan.objects_of_others(&release.name);
        let is_given_up =
            |id: &&ObjectId| plan.ours.contains(&id.key()) && !staying.contains(&id.key());
        for live in
            read_all(self.cluster, &Vec::from_iter(wanted.iter().filter(is_given_up))).await?
        {
            if !release.has_marked(&live) {
                self.annotate(&live, &release.marks()).await?;
            }
        }
        Ok(())
    }

    /// A dry run only names it, since the object may have a chart's values in it.
    async fn annotate(&self, live: &Value, patch: &Value) -> Result<()> {
        let id = ObjectId::of(live)?;
        self.host.perform(format!("annotate {id}"), self.cluster.merge_any(&id, patch)).await
    }

    pub(super) async fn release(&self, entry: &StoredAddon) -> Result<Release> {
        let namespace = entry.release_namespace.as_deref().context("the addon is no chart")?;
        Release::read(self.cluster, &entry.name, namespace).await
    }

    fn target<'a>(&'a self, release: &'a Release) -> ReleaseTarget<'a> {
        let timeout = self.source(&release.name).map_or(USUAL_TIMEOUT, |it| it.timeout());
        ReleaseTarget {
            name: &release.name,
            namespace: &release.namespace,
            kubeconfig: self.kubeconfig,
            timeout,
        }
    }
}

fn without_values(chart: &Chart, error: anyhow::Error) -> anyhow::Error {
    match Report::from(&error) {
        Report { cause: Code::Interrupted, .. } => error,
        Report { message, .. } => anyhow!(chart.without_values(&message)),
    }
}
