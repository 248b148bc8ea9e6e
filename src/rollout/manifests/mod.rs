//! What each static Pod manifest becomes in an upgrade, with the operator's edits carried along.

mod extras;
mod flags;
mod image;
mod meaning;
mod merge;
mod node;
mod probe_port;
mod quantity;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;
use similar::TextDiff;

use self::meaning::Meaning;
use self::node::LiveNode;
use crate::components::patches::Patches;
use crate::components::static_pods::{self, Component, NodeFacts};
use crate::config::{ClusterConfiguration, yaml};
use crate::io::host::Host;
use crate::report::error::{Code, Failure};
use crate::report::events::Events;
use crate::report::redaction::Redaction;
use meaning::without_bookkeeping;

#[derive(Clone, Debug)]
pub struct Change {
    pub component: Component,
    pub live: Value,
    /// From the configuration and the patches alone: the base of the upgrade after this one.
    pub rendered: Value,
    /// `rendered` with the hand edits. Not to be used while there are conflicts.
    pub next: Value,
    /// What the component has to run from first.
    pub intermediate: Option<Value>,
    /// Says that the audit log is given a volume.
    pub mount_note: Option<String>,
    /// The hand edits that were carried, a line each.
    pub edits: Vec<String>,
    /// The hand edits to something that the upgrade changes too, a line each.
    pub conflicts: Vec<String>,
}

impl Change {
    fn of(live: &Value, mut rendered: Value, outcome: merge::Outcome) -> Self {
        let component = outcome.merged.component;
        let mut next = outcome.merged.into_manifest(&rendered);
        let mount_note = static_pods::mount_audit_log(&mut next);
        if mount_note.is_some() {
            static_pods::mount_audit_log(&mut rendered);
        }
        Self {
            component,
            live: live.clone(),
            next,
            rendered,
            intermediate: None,
            mount_note: mount_note.filter(|_| static_pods::audit_log_volume(live).is_none()),
            edits: outcome.edits,
            conflicts: outcome.conflicts,
        }
    }

    /// Whether the component would run any differently.
    pub fn is_needed(&self) -> bool {
        !Meaning::of(self.component, &self.live).equals(&Meaning::of(self.component, &self.next))
    }

    /// Each manifest that it is given, after the one that it has until then.
    pub fn stages(&self) -> impl Iterator<Item = (&Value, &Value)> {
        let all = || [&self.live].into_iter().chain(&self.intermediate).chain([&self.next]);
        all().zip(all().skip(1))
    }
}

/// A change for each component on this node, in upgrade order. `recorded` holds the manifests as
/// last rendered, by component name.
pub fn plan(
    host: &Host,
    target: &ClusterConfiguration,
    node_name: &str,
    recorded: &BTreeMap<String, Value>,
    patches: &Patches,
) -> Result<Vec<Change>> {
    plan_for(&LiveNode::read(host, target, node_name)?, target, recorded, patches)
}

/// Like [`plan`], but for other settings instead of another version. What one of the `earlier`
/// configurations asked for is no hand edit, and this shell's proxy variables play no part.
pub fn replan(
    host: &Host,
    target: &ClusterConfiguration,
    earlier: &[ClusterConfiguration],
    node_name: &str,
    recorded: &BTreeMap<String, Value>,
    patches: &Patches,
) -> Result<Vec<Change>> {
    let mut node = LiveNode::read(host, target, node_name)?;
    node.observed.proxy_variables.clear();
    node.earlier = earlier.to_vec();
    plan_for(&node, &image::keeping_etcd(&node, target), recorded, patches)
}

/// For a phase that writes one manifest. `None` if the node has none that can be read.
///
/// Without a record, a setting that differs may have been configured so before, and the one that is
/// asked for now is no conflict.
pub fn plan_one(
    host: &Host,
    component: Component,
    target: &ClusterConfiguration,
    facts: &NodeFacts,
    recorded: Option<&Value>,
    rendered: Value,
) -> Result<Option<Change>> {
    let node = LiveNode::as_far_as_readable(host, facts);
    let Some(live) = node.manifests.get(&component) else { return Ok(None) };
    let base = base_of(&node, component, target, recorded)?;
    let [base, edited, new] = [&base, live, &rendered].map(|it| Meaning::of(component, it));
    let merge = if recorded.is_some() { merge::three_ways } else { merge::preferring_new };
    Ok(Some(Change::of(live, rendered, merge(&base, &edited, &new))))
}

fn plan_for(
    node: &LiveNode,
    target: &ClusterConfiguration,
    recorded: &BTreeMap<String, Value>,
    patches: &Patches,
) -> Result<Vec<Change>> {
    let change = |&component: &Component| {
        change(node, component, target, recorded.get(component.name()), patches)
    };
    node.manifests.keys().map(change).collect()
}

/// As the node's record keeps them.
pub fn rendered_by_name(changes: &[Change]) -> BTreeMap<String, Value> {
    changes.iter().map(|it| (it.component.name().to_owned(), it.rendered.clone())).collect()
}

/// Fails if hand edits cannot be kept, and otherwise lists them.
pub fn accept_edits(changes: &[Change], events: &Events) -> Result<(), Failure> {
    let conflicts = changes.iter().flat_map(|it| {
        it.conflicts.iter().map(|conflict| format!("\n{}: {conflict}", it.component))
    });
    let conflicts: String = conflicts.collect();
    if !conflicts.is_empty() {
        return Err(Failure::new(Code::Conflict, format!("hand edits conflict with the new manifests:{conflicts}"))
            .next_step("nothing was changed; undo those edits, or state the values you want in the configuration or in --patches"));
    }
    changes.iter().filter_map(|it| it.mount_note.as_ref()).for_each(|note| events.note(note));
    for change in changes.iter().filter(|change| !change.edits.is_empty()) {
        let edits = change.edits.join("\n");
        events.note(format!("keeping the hand edits of {}:\n{edits}", change.component));
    }
    Ok(())
}

fn change(
    node: &LiveNode,
    component: Component,
    target: &ClusterConfiguration,
    recorded: Option<&Value>,
    patches: &Patches,
) -> Result<Change> {
    let live = &node.manifests[&component];
    let facts = node.facts_for_upgrade(component);
    let rendered = static_pods::render(component, target, &facts, patches)?;
    let stock =
        static_pods::render(component, &extras::without(target), &facts, &Patches::default())?;
    let base = base_of(node, component, target, recorded)?;
    let [mut base, edited, mut new, stock] =
        [&base, live, &rendered, &stock].map(|manifest| Meaning::of(component, manifest));
    node::keep_identity(component, &edited, &stock, &mut base, &mut new);
    Ok(Change::of(live, rendered, merge::three_ways(&base, &edited, &new)))
}

/// The live manifest as it would be without hand edits.
fn base_of(
    node: &LiveNode,
    component: Component,
    target: &ClusterConfiguration,
    recorded: Option<&Value>,
) -> Result<Value> {
    let live = &node.manifests[&component];
    Ok(match recorded {
        Some(recorded) if static_pods::image(recorded) == static_pods::image(live) => {
            recorded.clone()
        }
        // No record, or kubeadm has upgraded the node since it was made.
        _ => {
            let known =
                extras::once_configured(target, &node.earlier, &Meaning::of(component, live));
            let running = image::running_configuration(node, component, known, recorded);
            let mut facts = node.facts(component);
            // A variable that the configuration sets did not come from anyone's shell.
            let configured = extras::of(target, component).extra_envs;
            facts.proxy_variables.retain(|(name, _)| configured.iter().all(|it| it.name != *name));
            static_pods::render(component, &running, &facts, &Patches::default())?
        }
    })
}

/// The live manifest against the next, credentials hidden. Empty if the manifest is to stay.
pub fn unified_diff(change: &Change, context_lines: usize) -> Result<String> {
    if !change.is_needed() {
        return Ok(String::new());
    }
    let mut redaction = Redaction::default();
    let [live, next] = [&change.live, &change.next].map(|manifest| {
        let mut manifest = without_bookkeeping(manifest);
        redaction.apply(&mut manifest);
        yaml::to_string(&manifest)
    });
    let (live, next) = (live?, next?);
    let file = change.component.manifest_path().display().to_string();
    let diff = TextDiff::from_lines(&live, &next);
    let mut diff = diff.unified_diff();
    Ok(diff.context_radius(context_lines).header(&file, &format!("{file} (new)")).to_string())
}
