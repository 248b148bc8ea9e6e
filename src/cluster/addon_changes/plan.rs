//! Working out what is to change, without changing anything.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Namespace;
use serde_json::Value;

use super::{Addons, Scope, ids_of, keys, locate};
use crate::cluster::addons::chart::Chart;
use crate::cluster::addons::drift::{self, Comparison, Outcome};
use crate::cluster::addons::manifests::Manifests;
use crate::cluster::addons::release::{HELM_MANAGER, Release};
use crate::cluster::addons::{self, Content, Source, State, StoredAddon, StoredList};
use crate::cluster::stored_config;
use crate::config::Addon;
use crate::io::helm::Helm;
use crate::io::kube::{FIELD_MANAGER, ObjectId, PUBLIC, SYSTEM};
use crate::report::error::{Code, Failure};
use crate::report::text::some_of;

#[derive(Default)]
pub struct Plan {
    /// For people. Each starts with `addon NAME: `.
    pub lines: Vec<String>,
    /// The built-in addons come first.
    pub(super) changes: Vec<Change>,
    pub(super) removals: Vec<Installed>,
    /// The addons that stay as they are and have yet to be seen ready, with their objects.
    pub(super) unproven: Vec<(String, Vec<ObjectId>)>,
    /// The objects of the addons that stay as they are.
    pub(super) untouched: HashSet<String>,
    /// The objects that some addon has installed.
    pub(super) ours: HashSet<String>,
}

/// An addon as the cluster has it, with its objects located.
#[derive(Clone)]
pub struct Installed {
    pub entry: StoredAddon,
    pub state: State,
}

#[derive(Clone)]
pub struct Change {
    pub addon: Addon,
    pub before: Installed,
    pub action: Action,
    /// The objects that it is to have.
    pub wanted: Vec<ObjectId>,
}

#[derive(Clone, PartialEq)]
pub enum Action {
    /// All of it is applied.
    Install,
    /// Only these objects, which have drifted.
    Repair(HashSet<String>),
    /// An earlier run has applied it. It is awaited and pruned.
    Finish,
}

impl Change {
    pub fn name(&self) -> &str {
        self.addon.name()
    }
}

impl Plan {
    /// Those of the other addons that stay.
    pub(super) fn objects_of_others(&self, addon: &str) -> HashSet<String> {
        let others = self.changes.iter().filter(|it| it.name() != addon);
        others.flat_map(|it| keys(&it.wanted)).chain(self.untouched.iter().cloned()).collect()
    }

    fn say(&mut self, addon: &str, lines: impl IntoIterator<Item = String>) {
        self.lines.extend(lines.into_iter().map(|line| format!("addon {addon}: {line}")));
    }
}

impl Addons<'_> {
    /// Fails for what could not be carried out.
    pub async fn plan(&self) -> Result<Plan> {
        let list = match stored_config::fetch(self.cluster).await? {
            Some(stored) => stored.effective_list(self.cluster).await?,
            None => StoredList::default(),
        };
        let mut installed = HashMap::new();
        for entry in &list.addons {
            installed.insert(entry.name.as_str(), self.read(entry).await?);
        }
        let mut plan = Plan::default();
        for Installed { entry, state } in installed.values() {
            plan.ours
                .extend(keys(&entry.objects).into_iter().filter(|it| !state.found.contains(it)));
        }
        let mut listed: Vec<_> = self.config.cluster.addons.iter().flatten().collect();
        listed.retain(|it| self.scope == Scope::WholeList || self.source(it.name()).is_some());
        listed.sort_by_key(|it| it.source().is_some());
        let mut api_versions = None;
        for addon in listed {
            let before = installed.remove(addon.name());
            self.plan_one(&mut plan, addon, before, &mut api_versions).await?;
        }
        for unlisted in list.addons.iter().filter_map(|entry| installed.remove(entry.name.as_str()))
        {
            match self.scope {
                Scope::WholeList => plan.removals.push(unlisted),
                _ => plan.untouched.extend(keys(&unlisted.entry.objects)),
            }
        }
        self.plan_pruning(&mut plan).await?;
        Ok(plan)
    }

    pub(super) fn source(&self, name: &str) -> Option<&Source> {
        self.sources.iter().find(|it| it.name() == name)
    }

    async fn read(&self, entry: &StoredAddon) -> Result<Installed> {
        let state = State::read(self.cluster, &entry.name).await?;
        let mut objects = addons::objects_of(entry, self.config)?;
        // Someone else's revision may have added some, which helm would delete unexamined.
        if entry.release_namespace.is_some() && state.has_release() {
            objects.extend(ids_of(&self.release(entry).await?.objects()?)?);
        }
        let objects = if entry.built_in().is_some() {
            objects
        } else {
            locate(self.cluster, &objects).await?
        };
        Ok(Installed { entry: StoredAddon { objects, ..entry.clone() }, state })
    }

    /// `api_versions` are asked for only once a chart needs them.
    async fn plan_one(
        &self,
        plan: &mut Plan,
        addon: &Addon,
        before: Option<Installed>,
        api_versions: &mut Option<Vec<String>>,
    ) -> Result<()> {
        let (name, is_listed) = (addon.name(), before.is_some());
        let before = match before {
            Some(before) => before,
            None => self.read(&addon.into()).await?,
        };
        let wanted = before.entry.objects.clone();
        let mut change = Change { addon: addon.clone(), before, action: Action::Finish, wanted };
        let mut lines = match self.source(name).map(|it| &it.content) {
            Some(Content::Manifests(manifests)) => {
                let lines = self.plan_manifests(&mut change, manifests).await?;
                // An earlier addon may make one, also by its Pods.
                if change.action == Action::Install
                    && plan.changes.iter().all(|it| it.addon.source().is_none())
                {
                    self.require_namespaces(&change).await?;
                }
                lines
            }
            Some(Content::Chart(chart)) => {
                self.plan_chart(&mut change, chart, api_versions).await?
            }
            None if is_listed => Vec::new(),
            None if addon.source().is_none() => {
                change.action = Action::Install;
                vec!["install".to_owned()]
            }
            None => {
                let message =
                    format!("addon {addon} is not installed, and lists no manifests and no chart");
                bail!(Failure::new(Code::InvalidConfiguration, message))
            }
        };
        // For an entry that only keeps its addon, that matters only if something is to be removed.
        let is_named = addon.has_content() || addon.source().is_none();
        if change.before.state.is_changing && !is_named {
            plan.unproven.push((name.to_owned(), change.wanted.clone()));
        } else if change.before.state.is_changing && lines.is_empty() {
            lines.push("wait until it is ready, which an earlier run did not see".to_owned());
        }
        let has_dropped = !keys(&change.before.entry.objects).is_subset(&keys(&change.wanted));
        if lines.is_empty() && !has_dropped {
            plan.untouched.extend(keys(&change.wanted));
        } else {
            plan.say(name, lines);
            plan.changes.push(change);
        }
        Ok(())
    }

    async fn plan_manifests(
        &self,
        change: &mut Change,
        manifests: &Manifests,
    ) -> Result<Vec<String>> {
        let compared = drift::compare(self.cluster, FIELD_MANAGER, manifests.objects()).await?;
        for ((source, _), Comparison { id, outcome }) in manifests.with_sources().zip(&compared) {
            // The schema of any other kind may be about to change.
            if let (Outcome::Invalid(why), true) = (outcome, id.is_built_in()) {
                let message = format!(
                    "addon {}: {source}: the API server would refuse {id}: {why}",
                    change.name()
                );
                bail!(Failure::new(Code::InvalidConfiguration, message));
            }
        }
        change.wanted = locate(self.cluster, &ids_of(manifests.objects())?).await?;
        let entry = &change.before.entry;
        if entry.digest == Some(manifests.digest()) {
            return Ok(repair(change, &compared, true));
        }
        change.action = Action::Install;
        let mut lines = vec![
            if entry.objects.is_empty() { "install" } else { "apply its changed manifests" }
                .to_owned(),
        ];
        let is_new =
            |it: &&Comparison| matches!(it.outcome, Outcome::Missing | Outcome::Invalid(_));
        let new: Vec<_> = compared.iter().filter(is_new).map(|it| it.id.to_string()).collect();
        lines
            .extend(some_of(new.iter().map(String::as_str)).map(|names| format!("create {names}")));
        for it in &compared {
            lines.extend(
                it.fields_with_values().iter().map(|field| format!("change {}: {field}", it.id)),
            );
        }
        Ok(lines)
    }

    async fn require_namespaces(&self, change: &Change) -> Result<()> {
        let is_made =
            |name: &str| change.wanted.iter().any(|it| it.kind == "Namespace" && it.name == name);
        let used: BTreeSet<_> =
            change.wanted.iter().filter_map(|it| it.namespace.as_deref()).collect();
        // A new API server may have yet to make its own.
        for name in
            used.into_iter().filter(|it| !is_made(it) && !["default", SYSTEM, PUBLIC].contains(it))
        {
            if self.scope != Scope::NewCluster
                && self.cluster.get::<Namespace>("", name).await?.is_none()
            {
                let message = format!(
                    "addon {}: there is no namespace {name}, and its manifests do not make it",
                    change.name()
                );
                bail!(Failure::new(Code::InvalidConfiguration, message));
            }
        }
        Ok(())
    }

    async fn plan_chart(
        &self,
        change: &mut Change,
        chart: &Chart,
        api_versions: &mut Option<Vec<String>>,
    ) -> Result<Vec<String>> {
        let (name, namespace) = (change.addon.name(), &chart.settings.namespace);
        chart.helm().await?;
        if let Some(other) = change
            .before
            .entry
            .release_namespace
            .as_ref()
            .filter(|it| *it != namespace && change.before.state.revision.is_some())
        {
            let message = format!(
                "addon {name} is installed in namespace {other}, and Helm cannot move a release to {namespace}"
            );
            bail!(Failure::new(Code::Preflight, message).next_step(
                "keep that namespace, or give the addon another name, which replaces it"
            ));
        }
        let release = Release::read(self.cluster, name, namespace).await?;
        let made = change
            .before
            .state
            .revision
            .as_ref()
            .filter(|it| it.digest.as_ref() == Some(&chart.digest));
        let latest = release.latest();
        if made
            .zip(latest)
            .is_some_and(|(made, latest)| made.number == latest.number && latest.is_deployed())
        {
            let objects = release.objects()?;
            change.wanted = self
                .objects_of_release(&change.before.state, &change.before.entry.objects, &objects)
                .await?;
            return Ok(repair(
                change,
                &drift::compare(self.cluster, HELM_MANAGER, &objects).await?,
                false,
            ));
        }
        if api_versions.is_none() {
            *api_versions = Some(self.api_versions().await?);
        }
        let (kubernetes, api_versions) =
            (&self.config.cluster.kubernetes_version, api_versions.get_or_insert_default());
        let rendered = chart.render_for_cluster(kubernetes, api_versions).await?;
        api_versions.extend(rendered.all().flat_map(addons::defined_by));
        (change.action, change.wanted) =
            (Action::Install, locate(self.cluster, &ids_of(rendered.all())?).await?);
        let mut lines = Vec::new();
        if let Some(latest) = latest.filter(|it| it.is_unfinished()) {
            lines.push(format!("recover its release, which was left {}", latest.status));
        }
        let Some(latest) = latest else {
            return Ok(vec![format!(
                "install chart {} {} in namespace {namespace}",
                chart.settings.location, rendered.version
            )]);
        };
        lines.push(match latest.chart_version()? {
            old if old != rendered.version => {
                format!("upgrade its chart from {old} to {}", rendered.version)
            }
            _ if made.is_some() => format!(
                "upgrade its release, whose revision {} is {}",
                latest.number,
                if latest.is_deployed() { "someone else's" } else { &latest.status }
            ),
            _ => "upgrade its release, since the chart or its values have changed".to_owned(),
        });
        let State { definitions, found, .. } = &change.before.state;
        for it in
            drift::compare(self.cluster, FIELD_MANAGER, rendered.definitions.objects()).await?
        {
            let is_own = definitions.contains(&it.id.key()) && !found.contains(&it.id.key());
            lines.extend(
                it.fields().filter(|_| is_own).map(|fields| format!("change {}: {fields}", it.id)),
            );
        }
        lines.extend(
            compare_renderings(&latest.manifests()?, &rendered.objects)
                .iter()
                .map(|it| chart.without_values(it)),
        );
        Ok(lines)
    }

    /// The cluster's, and those that the manifests are about to define.
    async fn api_versions(&self) -> Result<Vec<String>> {
        let mut api_versions = self.cluster.added_api_versions().await?;
        for source in self.sources.iter().filter(|it| it.chart().is_none()) {
            source.objects(&self.config.cluster.kubernetes_version, &mut api_versions).await?;
        }
        Ok(api_versions)
    }

    /// `objects`, and those of `known` that come from the chart's `crds/`, which no release lists.
    pub(super) async fn objects_of_release(
        &self,
        state: &State,
        known: &[ObjectId],
        objects: &[Value],
    ) -> Result<Vec<ObjectId>> {
        let definitions = known.iter().filter(|id| state.definitions.contains(&id.key())).cloned();
        locate(self.cluster, &definitions.chain(ids_of(objects)?).collect::<Vec<_>>()).await
    }

    async fn plan_pruning(&self, plan: &mut Plan) -> Result<()> {
        let mut in_use = plan.untouched.clone();
        in_use.extend(plan.changes.iter().flat_map(|it| keys(&it.wanted)));
        for change in plan.changes.clone() {
            let Installed { entry, state } = &change.before;
            plan.say(
                change.name(),
                self.pruning((entry, state), &keys(&change.wanted), &in_use).await?.lines(),
            );
        }
        for Installed { entry, state } in plan.removals.clone() {
            if entry.name == Addon::VirtualIp.name() && entry.objects.is_empty() {
                bail!(virtual_ip_stays());
            }
            if entry.release_namespace.is_some() && state.has_release() {
                Helm::find(self.host, &format!("to remove the chart of addon {}", entry.name))?;
            }
            let mut lines = self.pruning((&entry, &state), &HashSet::new(), &in_use).await?.lines();
            if lines.first().is_none_or(|line| !line.starts_with("remove")) {
                lines.insert(0, "remove it from the list".to_owned());
            }
            plan.say(&entry.name, lines);
        }
        if plan.changes.iter().any(|it| it.addon == Addon::VirtualIp) {
            bail!(virtual_ip_stays());
        }
        Ok(())
    }
}

fn virtual_ip_stays() -> Failure {
    let message =
        "the addon virtual-ip holds the way into the cluster, so it is not added or removed here";
    Failure::new(Code::Preflight, message)
        .next_step("keep it as `kubestrap config view` has it; `kubestrap endpoint change` adds and removes it")
}

fn repair(change: &mut Change, compared: &[Comparison], shows_values: bool) -> Vec<String> {
    let drifted: Vec<_> = compared.iter().filter(|it| it.is_drift()).collect();
    if !drifted.is_empty() {
        change.action = Action::Repair(keys(drifted.iter().map(|it| &it.id)));
    }
    let lines = |it: &Comparison| match it.fields() {
        None => vec![format!("create {}, which is gone", it.id)],
        Some(_) if shows_values => it
            .fields_with_values()
            .iter()
            .map(|field| format!("undo an edit of {}: {field}", it.id))
            .collect(),
        Some(fields) => vec![format!("undo an edit of {}: {fields}", it.id)],
    };
    drifted.into_iter().flat_map(lines).collect()
}

/// It names fields and shows none, since any may hold one of the chart's values.
fn compare_renderings(before: &Manifests, after: &Manifests) -> Vec<String> {
    let old: HashMap<_, _> =
        before.objects().filter_map(|it| Some((ObjectId::of(it).ok()?.key(), it))).collect();
    let line = |object: &Value| {
        let id = ObjectId::of(object).ok()?;
        let Some(old) = old.get(&id.key()) else { return Some(format!("create {id}")) };
        let paths: BTreeSet<_> =
            drift::between((*old).clone(), object.clone()).into_iter().map(|it| it.path).collect();
        Some(format!("change {id}: {}", some_of(paths.iter().map(String::as_str))?))
    };
    after.objects().filter_map(line).collect()
}
