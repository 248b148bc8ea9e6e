//! The commands of an upgrade, in the order that keeps every kubelet behind every API server.

use std::collections::{BTreeMap, BTreeSet};

use super::{PlanInput, packages};
use crate::cluster::nodes::Cordon;
use crate::cluster::versions::SurveyedNode;
use crate::components::static_pods::Component;
use crate::config::release::Version;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    /// Where to run the commands, as root.
    pub node: String,
    pub commands: Vec<String>,
}

/// Workers that need the same steps, in which `$NODE` stands for each one's name.
#[derive(Debug)]
pub struct Group {
    pub workers: Vec<SurveyedNode>,
    pub steps: Vec<Step>,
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

/// From this many on, workers that need the same steps get them once.
pub const SMALLEST_GROUP: usize = 4;

/// Those of single nodes, and then those of each group of workers. What is done already is left
/// out, so the plan of a half-finished upgrade is its remainder.
pub fn steps(input: &PlanInput, target: &Version) -> (Vec<Step>, Vec<Group>) {
    // The first one leads: it applies the upgrade, and drains the others.
    let mut nodes: Vec<_> = input.survey.nodes.iter().collect();
    nodes.sort_by_key(|node| (!node.is_control_plane, node.name != input.own_node));
    let Some(leader) = nodes.first().map(|node| node.name.as_str()) else {
        return Default::default();
    };
    let any_worker = Naming { host: "that worker", word: "\"${NODE:?}\"".to_owned() };
    let mut alike: BTreeMap<Vec<Step>, Vec<&SurveyedNode>> = BTreeMap::new();
    for node in nodes.iter().filter(|node| !node.is_control_plane) {
        let mut steps = Steps::default();
        add_kubelet_steps(&mut steps, input, target, leader, node, any_worker.clone());
        alike.entry(steps.0).or_default().push(node);
    }
    alike.retain(|steps, nodes| !steps.is_empty() && nodes.len() >= SMALLEST_GROUP);
    let grouped: BTreeSet<_> = alike.values().flatten().map(|node| &node.name).collect();
    let mut single = control_plane_steps(input, target, &nodes);
    for node in nodes.iter().filter(|node| !grouped.contains(&node.name)) {
        add_kubelet_steps(&mut single, input, target, leader, node, Naming::own(node));
    }
    let group = |(steps, nodes): (_, Vec<&SurveyedNode>)| Group {
        workers: nodes.into_iter().cloned().collect(),
        steps,
    };
    (single.0, alike.into_iter().map(group).collect())
}

/// How the steps speak of a node.
#[derive(Clone)]
struct Naming<'a> {
    host: &'a str,
    /// In a command.
    word: String,
}

impl<'a> Naming<'a> {
    fn own(node: &'a SurveyedNode) -> Self {
        Self { host: &node.name, word: quoted(&node.name) }
    }
}

fn control_plane_steps(input: &PlanInput, target: &Version, nodes: &[&SurveyedNode]) -> Steps {
    let (program, mut steps) = (input.program, Steps::default());
    let needs_apply = input.needs_apply(target);
    for (index, node) in nodes.iter().filter(|it| it.is_control_plane).enumerate() {
        let flags = shared_flags(input, node);
        if needs_apply && index == 0 {
            let allow = allowance(input, target);
            steps.add(&node.name, [format!("{program} upgrade apply {target}{allow}{flags}")]);
        } else if needs_apply || runs_another_version(node, target) {
            steps.add(&node.name, [format!("{program} upgrade node{flags}")]);
        }
    }
    steps
}

fn add_kubelet_steps(
    steps: &mut Steps,
    input: &PlanInput,
    target: &Version,
    leader: &str,
    node: &SurveyedNode,
    Naming { host, word }: Naming<'_>,
) {
    let (program, needs_apply) = (input.program, input.needs_apply(target));
    let target = target.upstream();
    let needs_kubelet = node.kubelet.as_ref() != Some(&target);
    if !node.is_control_plane && (needs_apply || needs_kubelet) {
        steps.add(host, [format!("{program} upgrade node")]);
    }
    if needs_kubelet {
        steps.add(leader, [format!("{program} node drain {word} --keep-local-pods")]);
        let installed = input.installed_kubelet.as_ref().filter(|_| node.name == input.own_node);
        if input.has_prepared_kubelet {
            steps.add(host, [format!("{program} node prepare --kubernetes-version {target}")]);
        } else {
            if installed.is_none_or(|installed| installed.upstream() != target) {
                steps.add(host, packages::install(&node.os_image, node.kubelet.as_ref(), &target));
            }
            steps.add(host, ["systemctl daemon-reload && systemctl restart kubelet".to_owned()]);
        }
    }
    if needs_kubelet || node.cordon == Some(Cordon::Kubestrap) {
        let remark = if node.cordon == Some(Cordon::SomeoneElse) {
            "# it was cordoned already: "
        } else {
            ""
        };
        steps.add(
            leader,
            [format!("{remark}{program} node uncordon {word} --kubelet-version {target}")],
        );
    }
}

fn runs_another_version(node: &SurveyedNode, target: &Version) -> bool {
    node.version(Component::ApiServer).is_some_and(|version| version != target.upstream())
}

fn allowance(input: &PlanInput, target: &Version) -> &'static str {
    match target.upstream().pre_release() {
        None => "",
        Some(_) if input.allowed.experimental => " --allow-experimental-upgrades",
        Some(_) => " --allow-release-candidate-upgrades",
    }
}

/// What the plan was made with, and a control-plane node has to be given to follow it.
fn shared_flags(input: &PlanInput, node: &SurveyedNode) -> String {
    let mut flags = String::new();
    if !input.upgrade_etcd {
        flags += " --etcd-upgrade=false";
    }
    if !input.ignored_checks.is_empty() {
        let checks = input.ignored_checks.join(",");
        flags += &format!(" --ignore-preflight-errors={}", quoted(&checks));
    }
    let directory = input.patches_directory.as_ref().filter(|_| node.name == input.own_node);
    flags.extend(directory.map(|directory| format!(" --patches={}", quoted(directory))));
    flags
}

fn quoted(word: &str) -> String {
    // Only a NUL cannot be quoted, and no name or path holds one.
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
