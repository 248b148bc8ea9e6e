//! Applying one addon, and recording what it has.

use std::collections::HashSet;

use anyhow::Result;
use serde_json::Value;

use super::plan::{Action, Change, Installed, Plan};
use super::{Addons, ids_of, keys, locate, read_all};
use crate::cluster::addons::chart::Chart;
use crate::cluster::addons::health::Observation;
use crate::cluster::addons::manifests::{self, Manifests};
use crate::cluster::addons::release::{HELM_MANAGER, release_of};
use crate::cluster::addons::{self, Content, StoredAddon};
use crate::cluster::stored_config;
use crate::config::Addon;
use crate::io::kube::ObjectId;

/// An addon that this run has applied.
pub struct Applied<'a> {
    pub change: &'a Change,
    pub now: Installed,
    pub wanted: Vec<ObjectId>,
    /// `None` until it has been awaited with success.
    pub seen: Option<Observation>,
}

impl Addons<'_> {
    pub(super) async fn apply(&self, plan: &Plan, applied: &mut Applied<'_>) -> Result<()> {
        let Applied { change, now, wanted, .. } = applied;
        let content = self.source(change.name()).map(|it| &it.content);
        match (&change.action, content) {
            (Action::Finish, _) => {}
            (_, None) => {
                now.state.is_changing = true;
                now.state.write(self.cluster, change.name()).await?;
                addons::install_built_in(self.cluster, &change.addon, self.config, self.patches)
                    .await?;
                self.record(now).await?;
            }
            (action, Some(Content::Manifests(manifests))) => {
                self.begin(plan, now, wanted).await?;
                self.apply_objects(now, manifests, action).await?;
                now.entry.digest = Some(manifests.digest());
                let is_small = |it: &&Value| it["kind"] != "CustomResourceDefinition";
                now.state.objects = Some(manifests.objects().filter(is_small).cloned().collect());
                *wanted = locate(self.cluster, wanted).await?;
                self.record(now).await?;
            }
            (Action::Repair(drifted), Some(Content::Chart(chart))) => {
                for object in self.release(&now.entry).await?.objects()? {
                    let id = self.cluster.locate(&ObjectId::of(&object)?).await?;
                    if drifted.contains(&id.key()) {
                        // A dry run would show the object, with the chart's values in it.
                        let put_back =
                            async { self.cluster.apply_as(HELM_MANAGER, &object).await.map(drop) };
                        let outcome = self.host.perform(format!("apply {id}"), put_back).await;
                        outcome.map_err(|error| {
                            anyhow::anyhow!(chart.without_values(&format!("{error:#}")))
                        })?;
                    }
                }
            }
            (Action::Install, Some(Content::Chart(chart))) => {
                self.apply_chart(plan, chart, now, wanted).await?
            }
        }
        Ok(())
    }

    async fn apply_chart(
        &self,
        plan: &Plan,
        chart: &Chart,
        now: &mut Installed,
        wanted: &mut Vec<ObjectId>,
    ) -> Result<()> {
        let rendered =
            chart.render_for_cluster(&self.config.cluster.kubernetes_version, &[]).await?;
        (now.entry.release_namespace, now.entry.digest) =
            (Some(chart.settings.namespace.clone()), None);
        if !now.state.is_changing {
            now.state.fallback = self.fallback(now).await?;
        }
        now.state.objects = None;
        now.state.definitions =
            keys(&locate(self.cluster, &ids_of(rendered.definitions.objects())?).await?);
        self.begin(plan, now, wanted).await?;
        // Others' may be newer, and an older schema would drop fields from their objects.
        let others = plan.objects_of_others(&now.entry.name);
        let is_own = |key: &&String| !now.state.found.contains(*key) && !others.contains(*key);
        let own = Action::Repair(now.state.definitions.iter().filter(is_own).cloned().collect());
        self.apply_objects(now, &rendered.definitions, &own).await?;
        self.upgrade_release(plan, chart, now, wanted).await?;
        if !self.cluster.is_dry_run() {
            let objects = self.release(&now.entry).await?.objects()?;
            *wanted = self.objects_of_release(&now.state, &now.entry.objects, &objects).await?;
            now.entry.objects.extend(wanted.iter().cloned());
        }
        self.record(now).await
    }

    /// Records what is about to be applied, and which of it is there already.
    async fn begin(&self, plan: &Plan, now: &mut Installed, wanted: &[ObjectId]) -> Result<()> {
        let unknown: Vec<_> = wanted.iter().filter(|id| !plan.ours.contains(&id.key())).collect();
        for live in read_all(self.cluster, &unknown).await? {
            // Naming a release hands it over, with its objects.
            if release_of(&live).is_none_or(|it| Some(it) != now.entry.release()) {
                now.state.found.insert(ObjectId::of(&live)?.key());
            }
        }
        now.state.is_changing = true;
        now.entry.objects.extend(wanted.iter().cloned());
        // Until all of them are applied, the old digest is no more true than the new one.
        now.entry.digest = None;
        if self.cluster.is_dry_run() { Ok(()) } else { self.record(now).await }
    }

    async fn apply_objects(
        &self,
        now: &mut Installed,
        manifests: &Manifests,
        action: &Action,
    ) -> Result<()> {
        let mut due = HashSet::new();
        for id in ids_of(manifests.objects())? {
            let key = self.cluster.locate(&id).await?.key();
            if !matches!(action, Action::Repair(drifted) if !drifted.contains(&key)) {
                due.insert(id.key());
            }
        }
        let is_due = |object: &Value| ObjectId::of(object).is_ok_and(|id| due.contains(&id.key()));
        for live in manifests::apply(self.cluster, manifests, is_due).await? {
            let uid = live["metadata"]["uid"].as_str().unwrap_or_default();
            now.state.uids.insert(ObjectId::of(&live)?.key(), uid.to_owned());
        }
        Ok(())
    }

    /// The state comes first: it says which of the entry's objects are not ours to prune.
    pub(super) async fn record(&self, now: &mut Installed) -> Result<()> {
        now.entry.objects = locate(self.cluster, &now.entry.objects).await?;
        now.state.write(self.cluster, &now.entry.name).await?;
        let is_built_in = Addon::WITH_SWITCH.iter().any(|(it, _)| it.name() == now.entry.name);
        let objects = if is_built_in { Vec::new() } else { now.entry.objects.clone() };
        stored_config::record_addon(self.cluster, StoredAddon { objects, ..now.entry.clone() })
            .await
    }
}
