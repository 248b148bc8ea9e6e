//! Carrying a plan out.

use anyhow::{Result, bail};

use super::apply::Applied;
use super::plan::{Action, Change, Installed, Plan};
use super::{Addons, Scope, ids_of, read_all};
use crate::cluster::addons::USUAL_TIMEOUT;
use crate::cluster::addons::chart::Chart;
use crate::cluster::addons::health::{self, Health, Observation};
use crate::io::kube::ObjectId;
use crate::report::error::{Code, Failure, Outcome, Report};
use crate::report::text::some_of;

impl Addons<'_> {
    /// `save` keeps a copy of an addon's objects before they are deleted, and returns where. They
    /// may hold what someone has edited, such as a Corefile.
    pub async fn run(
        &self,
        plan: &Plan,
        save: impl AsyncFn(&str, String) -> Result<String>,
    ) -> Result<()> {
        let (mut all, mut postponed) = (Vec::new(), Vec::new());
        for change in &plan.changes {
            match self.hook_without_a_node(change).await? {
                None => all.push(self.apply_and_await(plan, change).await?),
                // The network may come after it.
                Some(_) => postponed.push(change),
            }
        }
        for change in postponed {
            let Some(hook) = self.hook_without_a_node(change).await? else {
                all.push(self.apply_and_await(plan, change).await?);
                continue;
            };
            let name = change.name();
            let message =
                format!("addon {name} is not applied, since no node would run its hook {hook}");
            let step = format!(
                "once a worker is Ready, run `kubestrap init phase addon {name} --config FILE`"
            );
            if self.scope != Scope::NewCluster {
                bail!(Failure::new(Code::ComponentFailed, message).next_step(step));
            }
            self.cluster.events().warn("addon-not-ready", format!("{message}; {step}"));
        }
        let last = all.len().saturating_sub(1);
        for (index, applied) in all.iter_mut().enumerate() {
            let had_no_node = applied.seen.as_ref().is_some_and(|it| it.health == Health::NoNode);
            if applied.change.addon.source().is_none() || had_no_node && index < last {
                self.await_ready(plan, applied).await?;
            }
        }
        self.prune_and_remove(plan, all, save).await
    }

    /// helm would wait for it until the time is up, and leave a failed release.
    async fn hook_without_a_node(&self, change: &Change) -> Result<Option<ObjectId>> {
        let chart = self.source(change.name()).and_then(|it| it.chart());
        let Some(chart) = chart.filter(|_| change.action == Action::Install) else {
            return Ok(None);
        };
        let rendered =
            chart.render_for_cluster(&self.config.cluster.kubernetes_version, &[]).await?;
        health::without_a_node(self.cluster, &rendered.hooks).await
    }

    async fn apply_and_await<'a>(&self, plan: &Plan, change: &'a Change) -> Result<Applied<'a>> {
        let (now, wanted) = (change.before.clone(), change.wanted.clone());
        let mut applied = Applied { change, now, wanted, seen: None };
        if let Err(error) = self.apply(plan, &mut applied).await {
            let error = error.context(format!("addon {}", change.name()));
            return Err(self.after_failure(plan, &mut applied, error).await);
        }
        // The next may need this one's webhook. CoreDNS, though, needs the network that comes after it.
        if change.addon.source().is_some() {
            self.await_ready(plan, &mut applied).await?;
        }
        Ok(applied)
    }

    async fn await_ready(&self, plan: &Plan, applied: &mut Applied<'_>) -> Result<()> {
        match self.wait(applied.change.name(), &applied.wanted).await {
            Ok(seen) => {
                // It works, so nothing is to go back past it, even if another addon fails now.
                let now = &mut applied.now;
                if seen.health == Health::Ready
                    && now.state.is_changing
                    && now.state.fallback != now.state.revision
                {
                    now.state.fallback.clone_from(&now.state.revision);
                    now.state.write(self.cluster, &now.entry.name).await?;
                }
                applied.seen = Some(seen);
            }
            Err(error) if self.scope == Scope::NewCluster && !self.is_interrupted() => {
                let message = format!(
                    "{error:#}\nThe cluster is set up all the same; `kubestrap addon list` shows how the addon is doing."
                );
                self.cluster.events().warn("addon-not-ready", message);
                applied.seen = None;
            }
            Err(error) => return Err(self.after_failure(plan, applied, error).await),
        }
        Ok(())
    }

    pub async fn wait(&self, name: &str, ids: &[ObjectId]) -> Result<Observation> {
        if self.cluster.is_dry_run() {
            return Ok(Observation::default());
        }
        let source = self.source(name);
        let hide = |text: &str| {
            source.and_then(|it| it.chart()).map_or(text.to_owned(), |it| it.without_values(text))
        };
        health::wait(
            self.cluster,
            name,
            ids,
            source.map_or(USUAL_TIMEOUT, |it| it.timeout()),
            &hide,
        )
        .await
    }

    fn is_interrupted(&self) -> bool {
        self.cluster.events().interrupt().is_received()
    }

    /// Rolls a chart's upgrade back, and says what has been left as it was.
    async fn after_failure(
        &self,
        plan: &Plan,
        applied: &mut Applied<'_>,
        error: anyhow::Error,
    ) -> anyhow::Error {
        if self.is_interrupted() || self.cluster.is_dry_run() {
            return error;
        }
        let (name, cause) = (applied.change.name(), Report::from(&error));
        let staying = some_of(plan.removals.iter().map(|it| it.entry.name.as_str()));
        let staying = staying.map_or("Nothing was pruned.".to_owned(), |names| {
            format!("Nothing was removed: {names} stays as it is.")
        });
        let fallback = applied
            .now
            .state
            .fallback
            .as_ref()
            .map(|it| it.number)
            .filter(|_| applied.now.state.is_changing);
        let chart = self.source(name).and_then(|it| it.chart());
        let (code, outcome, line) = match chart.zip(fallback) {
            None => (cause.code, Outcome::HalfDone, staying),
            Some((chart, number)) => match self.undo(chart, &mut applied.now).await {
                Ok(()) => (
                    Code::RolledBack,
                    Outcome::HalfDone,
                    format!("Rolled back: {name} is as in revision {number}. {staying}"),
                ),
                Err(error) => (
                    Code::RollbackFailed,
                    Outcome::HalfDone,
                    format!("Going back to revision {number} failed too: {error:#}"),
                ),
            },
        };
        let step = cause.next_step.clone().unwrap_or(format!(
            "correct addon {name} or take it off the list, and run this command again"
        ));
        Failure::after(&cause, code, outcome, line).next_step(step).into()
    }

    async fn undo(&self, chart: &Chart, now: &mut Installed) -> Result<()> {
        let wanted = self.roll_back(chart, now).await?;
        // Objects that only the failed revision had stay on the list if Helm was kept from deleting them.
        let known = Vec::from_iter(&now.entry.objects);
        now.entry.objects =
            [wanted.clone(), ids_of(&read_all(self.cluster, &known).await?)?].concat();
        (now.state.is_changing, now.state.fallback) = (false, None);
        self.record(now).await?;
        self.wait(&now.entry.name, &wanted).await.map(drop)
    }
}
