//! What each static Pod manifest becomes in an upgrade, with the operator's edits carried along.

mod diff;
mod flags;
mod image;
mod meaning;
mod merge;
mod node;
mod probe_port;
mod quantity;
mod redaction;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1::EnvVar;
use serde_json::Value;

pub use diff::unified_diff;
pub use image::image_version;

use self::meaning::Meaning;
use self::node::LiveNode;
use crate::config::{ClusterConfiguration, ControlPlaneComponent, Etcd};
use crate::host::Host;
use crate::patches::Patches;
use crate::static_pods::{self, Component};

/// Put on a manifest only to make the kubelet restart its Pod, so it means nothing here.
pub const HANDOVER_ANNOTATION: &str = "kubestrap.io/handover";

#[derive(Clone, Debug)]
pub struct Change {
    pub component: Component,
    pub live: Value,
    /// From the configuration and the patches alone: the base of the upgrade after this one.
    pub rendered: Value,
    /// `rendered` with the hand edits. Not to be used while there are conflicts.
    pub next: Value,
    /// The hand edits that were carried, a line each.
    pub edits: Vec<String>,
    /// The hand edits to something that the upgrade changes too, a line each.
    pub conflicts: Vec<String>,
}

impl Change {
    /// Whether the component would run any differently.
    pub fn is_needed(&self) -> bool {
        !Meaning::of(self.component, &self.live).equals(&Meaning::of(self.component, &self.next))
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
    let node = LiveNode::read(host, target, node_name)?;
    let change = |&component: &Component| {
        change(&node, component, target, recorded.get(component.name()), patches)
    };
    node.manifests.keys().map(change).collect()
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
        static_pods::render(component, &without_extras(target), &facts, &Patches::default())?;
    let base = match recorded {
        Some(recorded) if image::of(recorded) == image::of(live) => recorded.clone(),
        // No record, or kubeadm has upgraded the node since it was made.
        _ => {
            let running =
                image::running_configuration(node, component, without_extras(target), recorded);
            let mut facts = node.facts(component);
            // A variable that the configuration sets did not come from anyone's shell.
            let configured = extra_envs(target, component);
            facts.proxy_variables.retain(|(name, _)| configured.iter().all(|it| it.name != *name));
            static_pods::render(component, &running, &facts, &Patches::default())?
        }
    };

    let [mut base, edited, mut new, stock] =
        [&base, live, &rendered, &stock].map(|manifest| Meaning::of(component, manifest));
    node::keep_identity(component, &edited, &stock, &mut base, &mut new);
    let outcome = merge::three_ways(&base, &edited, &new);
    Ok(Change {
        component,
        live: live.clone(),
        next: outcome.merged.into_manifest(&rendered),
        rendered,
        edits: outcome.edits,
        conflicts: outcome.conflicts,
    })
}

fn extra_envs(config: &ClusterConfiguration, component: Component) -> &[EnvVar] {
    match component {
        Component::Etcd => config.etcd.local().map_or(&[], |local| &local.extra_envs),
        Component::ApiServer => &config.api_server.component.extra_envs,
        Component::ControllerManager => &config.controller_manager.extra_envs,
        Component::Scheduler => &config.scheduler.extra_envs,
    }
}

/// Nothing tells which extras the configuration had when a manifest was made. Against a base
/// without any, one that is live is never dropped and one that is stored is never ignored.
fn without_extras(config: &ClusterConfiguration) -> ClusterConfiguration {
    let mut config = config.clone();
    config.api_server.component = ControlPlaneComponent::default();
    config.controller_manager = ControlPlaneComponent::default();
    config.scheduler = ControlPlaneComponent::default();
    if let Etcd::Local(local) = &mut config.etcd {
        local.extra_args.0.clear();
        local.extra_envs.clear();
    }
    config
}
