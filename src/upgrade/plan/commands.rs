//! The commands of an upgrade, in the order that keeps every kubelet behind every API server.

use serde::Serialize;

use super::{Situation, packages};
use crate::host::paths;
use crate::release::Version;
use crate::static_pods::Component;
use crate::upgrade::survey::SurveyedNode;

#[derive(Debug, Serialize)]
pub struct Step {
    /// Where to run the commands, as root.
    pub node: String,
    pub commands: Vec<String>,
}

#[derive(Default)]
struct Steps(Vec<Step>);

impl Steps {
    fn add(&mut self, node: &str, commands: impl IntoIterator<Item = String>) {
        match self.0.last_mut().filter(|last| last.node == node) {
            Some(last) => last.commands.extend(commands),
            None => self.0.push(Step { node: node.into(), commands: Vec::from_iter(commands) }),
        }
    }
}

/// Leaves out what is done already, so the plan of a half-finished upgrade is its remainder.
pub fn steps(situation: &Situation, target: &Version) -> Vec<Step> {
    let Situation { program, own_node, .. } = situation;
    let mut nodes: Vec<_> = situation.survey.nodes.iter().collect();
    nodes.sort_by_key(|node| (!node.is_control_plane, node.name != *own_node));
    let Some(leader) = nodes.first().map(|node| &node.name) else { return Vec::new() };
    let needs_apply = situation.stored.kubernetes_version != *target;
    let mut steps = Steps::default();
    for node in nodes.iter().filter(|node| node.is_control_plane) {
        let flags = shared_flags(situation, node);
        if needs_apply && node.name == *leader {
            let allow = allowance(situation, target);
            steps.add(leader, [format!("{program} upgrade apply {target}{allow}{flags}")]);
        } else if needs_apply || runs_another_version(node, target) {
            steps.add(&node.name, [format!("{program} upgrade node{flags}")]);
        }
    }
    let target = target.upstream();
    let kubectl = format!("kubectl --kubeconfig {}", paths::ADMIN_KUBECONFIG);
    for node in nodes {
        let needs_kubelet = node.kubelet.as_ref() != Some(&target);
        if !node.is_control_plane && (needs_apply || needs_kubelet) {
            steps.add(&node.name, [format!("{program} upgrade node")]);
        }
        if !needs_kubelet {
            continue;
        }
        let name = quoted(&node.name);
        steps.add(leader, [format!("{kubectl} drain {name} --ignore-daemonsets")]);
        let installed = situation.installed_kubelet.as_ref().filter(|_| node.name == *own_node);
        if installed.is_none_or(|installed| installed.upstream() != target) {
            steps
                .add(&node.name, packages::install(&node.os_image, node.kubelet.as_ref(), &target));
        }
        steps.add(&node.name, ["systemctl daemon-reload && systemctl restart kubelet".to_owned()]);
        // A cordon that was there before is someone's decision, or an upgrade's that is under way.
        let remark = if node.is_cordoned { "# it was cordoned already: " } else { "" };
        steps.add(leader, [format!("{remark}{kubectl} uncordon {name}")]);
    }
    steps.0
}

fn runs_another_version(node: &SurveyedNode, target: &Version) -> bool {
    node.version(Component::ApiServer).is_some_and(|version| version != target.upstream())
}

fn allowance(situation: &Situation, target: &Version) -> &'static str {
    match target.upstream().pre_release() {
        None => "",
        Some(_) if situation.allowed.experimental => " --allow-experimental-upgrades",
        Some(_) => " --allow-release-candidate-upgrades",
    }
}

/// What the plan was made with, and a control-plane node has to be given to follow it.
fn shared_flags(situation: &Situation, node: &SurveyedNode) -> String {
    let mut flags = String::new();
    if !situation.upgrade_etcd {
        flags += " --etcd-upgrade=false";
    }
    if !situation.ignored_checks.is_empty() {
        let checks = situation.ignored_checks.join(",");
        flags += &format!(" --ignore-preflight-errors={}", quoted(&checks));
    }
    let folder = situation.patches_folder.as_ref().filter(|_| node.name == situation.own_node);
    flags.extend(folder.map(|folder| format!(" --patches={}", quoted(folder))));
    flags
}

fn quoted(word: &str) -> String {
    // Only a NUL cannot be quoted, and no name or path holds one.
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
