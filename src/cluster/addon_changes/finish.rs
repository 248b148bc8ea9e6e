//! Once all is ready: deleting what addons have dropped, and the addons that are no longer listed.

use std::collections::HashSet;

use anyhow::{Context, Result, bail};

use super::apply::Applied;
use super::plan::{Installed, Plan};
use super::prune::Pruning;
use super::{Addons, keys};
use crate::cluster::addons::State;
use crate::cluster::stored_config;
use crate::config::{Addon, yaml};
use crate::report::error::{Code, Failure};

const RULES_LEFT: &str = "kube-proxy's rules stay on each node until its next reboot. To clear them now, \
    once something else implements Services, run on each node:\n  \
    iptables-save | grep -v KUBE- | iptables-restore; ip6tables-save | grep -v KUBE- | ip6tables-restore\n\
    or, in nftables mode:\n  \
    nft delete table ip kube-proxy; nft delete table ip6 kube-proxy\n\
    and in IPVS mode also:\n  \
    ipvsadm --clear; ip link delete kube-ipvs0";

impl Addons<'_> {
    pub(super) async fn prune_and_remove(
        &self,
        plan: &Plan,
        all: Vec<Applied<'_>>,
        save: impl AsyncFn(&str, String) -> Result<String>,
    ) -> Result<()> {
        let mut in_use = plan.untouched.clone();
        in_use.extend(all.iter().flat_map(|it| keys(&it.wanted)));
        let (mut prunings, mut removals) = (Vec::new(), Vec::new());
        for Applied { now, wanted, .. } in &all {
            prunings.push(self.pruning((&now.entry, &now.state), &keys(wanted), &in_use).await?);
        }
        for Installed { entry, state } in &plan.removals {
            removals.push(self.pruning((entry, state), &HashSet::new(), &in_use).await?);
        }
        if prunings.iter().chain(&removals).any(|it| !it.to_delete.is_empty()) {
            self.require_replacements(plan, &all).await?;
        }
        for (applied, pruning) in all.into_iter().zip(prunings) {
            self.finish(applied, &pruning, &save).await?;
        }
        for (installed, pruning) in plan.removals.iter().zip(removals) {
            self.remove(installed, &pruning, &save)
                .await
                .with_context(|| format!("cannot remove addon {}", installed.entry.name))?;
        }
        Ok(())
    }

    async fn require_replacements(&self, plan: &Plan, all: &[Applied<'_>]) -> Result<()> {
        let mut problems: Vec<_> = all
            .iter()
            .map(|it| {
                (
                    it.change.name(),
                    it.seen
                        .as_ref()
                        .map_or(Some("it is not ready".to_owned()), |it| it.problem.clone()),
                )
            })
            .collect();
        for (name, ids) in &plan.unproven {
            problems.push((name, self.wait(name, ids).await?.problem));
        }
        let Some((name, Some(problem))) = problems.into_iter().find(|(_, it)| it.is_some()) else {
            return Ok(());
        };
        let message = format!("nothing is removed while addon {name} is not ready: {problem}");
        bail!(Failure::new(Code::ComponentFailed, message).next_step("give it a node, and run this command again; or first remove the old addon, in a run of its own"))
    }

    async fn finish(
        &self,
        applied: Applied<'_>,
        pruning: &Pruning,
        save: impl AsyncFn(&str, String) -> Result<String>,
    ) -> Result<()> {
        let Applied { change, mut now, wanted, seen } = applied;
        let (name, events) = (change.name(), self.cluster.events());
        let Some(seen) = seen else { return Ok(()) };
        let copy = self.save(name, pruning, save).await?;
        if change.addon.release_namespace().is_none() && now.entry.release_namespace.is_some() {
            // Manifests have taken a chart's place under the same name.
            self.forget(&self.release(&now.entry).await?, &Vec::from_iter(&wanted)).await?;
            (now.entry.release_namespace, now.state.revision) = (None, None);
        }
        self.delete(pruning).await?;
        if let Some(copy) = copy {
            events
                .done(format!("pruned what {name} has dropped; those objects are saved in {copy}"));
        }
        let kept = keys(&wanted);
        now.state.found.retain(|key| kept.contains(key));
        now.state.uids.retain(|key, _| kept.contains(key));
        (now.entry.objects, now.state.is_changing, now.state.fallback) = (wanted, false, None);
        if !self.cluster.is_dry_run() {
            self.record(&mut now).await?;
        }
        match seen.problem {
            Some(problem) => events.note(format!("{name} is installed; {problem}")),
            None => events.done(format!("{name} is installed and ready")),
        }
        Ok(())
    }

    async fn remove(
        &self,
        Installed { entry, state }: &Installed,
        pruning: &Pruning,
        save: impl AsyncFn(&str, String) -> Result<String>,
    ) -> Result<()> {
        let (name, events) = (&entry.name, self.cluster.events());
        let copy = self.save(name, pruning, save).await?;
        let remove = async {
            if entry.release_namespace.is_some() && state.has_release() {
                self.uninstall(entry, pruning).await?;
            }
            self.delete(pruning).await
        };
        stored_config::drop_addon(self.cluster, name, remove).await?;
        State::default().write(self.cluster, name).await?;
        let copy = copy.map(|place| format!("; its objects are saved in {place}"));
        events.done(format!("{name} is removed{}", copy.unwrap_or_default()));
        if name == Addon::KubeProxy.name() {
            events.note(RULES_LEFT);
        }
        Ok(())
    }

    async fn save(
        &self,
        name: &str,
        pruning: &Pruning,
        save: impl AsyncFn(&str, String) -> Result<String>,
    ) -> Result<Option<String>> {
        if pruning.to_delete.is_empty() || self.cluster.is_dry_run() {
            return Ok(None);
        }
        let documents: Vec<_> =
            pruning.to_delete.iter().rev().map(yaml::to_string).collect::<Result<_, _>>()?;
        save(name, documents.join("---\n")).await.map(Some)
    }

    async fn delete(&self, pruning: &Pruning) -> Result<()> {
        for live in &pruning.to_delete {
            self.cluster.delete_any(live).await?;
        }
        Ok(())
    }
}
