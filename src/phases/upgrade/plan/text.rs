//! A plan for people to read.

use std::collections::{BTreeMap, BTreeSet};

use super::commands::{Group, SMALLEST_GROUP, Step};
use super::{Move, Plan, UpgradeTarget, tag};
use crate::cluster::addons::upgrade::AddonUpgradeStatus;
use crate::cluster::versions::SurveyedNode;

const MOST_NAMED: usize = 30;

impl Plan {
    /// The best offer in full. `components` is its table, laid out by the caller.
    pub fn to_text(&self, program: &str, components: &str) -> String {
        let version = &self.cluster_version;
        let Some((best, others)) = self.offers.split_first() else {
            return format!(
                "The cluster is at {version}, and {program} knows of nothing newer.\n\
                 To plan for a later release, name it: {program} upgrade plan VERSION\n"
            );
        };
        let other = |offer: &UpgradeTarget| {
            let UpgradeTarget { version, reason, .. } = offer;
            let state = if offer.problems.is_empty() { "" } else { "; not possible yet" };
            format!("{program} upgrade plan {version}   # {reason}{state}")
        };
        let problems = best.problems.iter().flat_map(|problem| {
            let force = if problem.can_be_forced {
                ", or give `upgrade apply` --allow-version-skew"
            } else {
                ""
            };
            [problem.message.clone(), format!("  next: {}{force}", problem.next_step)]
        });
        let sections = [
            format!(
                "The cluster is at {version}. This plan is for {} ({}).\n",
                best.version, best.reason
            ),
            section("Other versions:", others.iter().map(other)),
            components.to_owned(),
            section("Addons, after the last control-plane node:", best.addons.iter().map(addon)),
            section("Hand edits on this node, which are kept:", best.hand_edits.iter().cloned()),
            section("Warnings:", best.warnings.iter().cloned()),
            section("In the way of this upgrade:", problems),
            commands(best),
        ];
        sections.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
    }
}

fn section(title: &str, lines: impl Iterator<Item = String>) -> String {
    let body: String = lines.map(|line| format!("  {line}\n")).collect();
    if body.is_empty() { body } else { format!("{title}\n{body}") }
}

fn addon((name, status): &(String, AddonUpgradeStatus)) -> String {
    match status {
        AddonUpgradeStatus::Leave { reason } => format!("{name}: left alone, since {reason}"),
        AddonUpgradeStatus::Missing { warning } => format!("{name}: {warning}"),
        AddonUpgradeStatus::Upgrade { from, to, warning } => {
            let change = match (tag(from), tag(to)) {
                (tag, _) if from == to => format!("stays at {tag}"),
                (old, new) if from.replace(old, new) == *to => format!("{old} -> {new}"),
                _ => format!("{from} -> {to}"),
            };
            let warning = warning.as_ref().map(|text| format!("; {text}")).unwrap_or_default();
            format!("{name}: {change}{warning}")
        }
    }
}

fn commands(offer: &UpgradeTarget) -> String {
    if offer.steps.is_empty() && offer.groups.is_empty() {
        let is_done = offer.problems.is_empty();
        return if is_done { "Every node is there already.\n".to_owned() } else { String::new() };
    }
    let blocks = String::from_iter(offer.steps.iter().map(block));
    let mut text = String::from("Run these as root, in this order. Stop at a block that fails.\n");
    if offer.needs_apply {
        text += "In a script, give `upgrade apply` --yes.\n";
    }
    text += "\n";
    text += &blocks;
    for Group { workers, steps } in &offer.groups {
        text += &format!(
            "\n# For each of these {} workers in turn, with NODE set to its name:\n# {}\n",
            workers.len(),
            describe(workers)
        );
        text.extend(steps.iter().map(block));
    }
    text
}

fn describe(workers: &[SurveyedNode]) -> String {
    if workers.len() <= MOST_NAMED {
        return Vec::from_iter(workers.iter().map(|node| &*node.name)).join(" ");
    }
    let kind = |node: &SurveyedNode| {
        let kubelet = node.kubelet.as_ref().map_or("unknown".to_owned(), ToString::to_string);
        let cordon = if node.cordon.is_some() { ", cordoned" } else { "" };
        format!("{kubelet} on {}{cordon}", node.os_image)
    };
    let kinds = Vec::from_iter(BTreeSet::from_iter(workers.iter().map(kind)));
    format!("those that `kubectl get nodes -o wide` shows with {}", kinds.join(" or "))
}

/// One list for the shell, so that nothing runs after a failure.
fn block(step: &Step) -> String {
    let is_command = |line: &String| !line.starts_with('#');
    let last = step.commands.iter().rposition(is_command).unwrap_or_default();
    let lines = step.commands.iter().enumerate().map(|(index, line)| {
        if index < last && is_command(line) { format!("{line} &&") } else { line.clone() }
    });
    section(&format!("# on {}", step.node), lines)
}

impl UpgradeTarget {
    /// Node, component, current and target version. Workers whose kubelets move alike share a row.
    pub fn rows(&self) -> Vec<[String; 4]> {
        let mut per_node: BTreeMap<&str, usize> = BTreeMap::new();
        self.components.iter().for_each(|it| *per_node.entry(&it.node).or_default() += 1);
        let is_of_worker = |it: &Move| per_node[&*it.node] == 1;
        let mut workers: BTreeMap<_, Vec<&Move>> = BTreeMap::new();
        for it in self.components.iter().filter(|it| is_of_worker(it)) {
            workers.entry(&it.current).or_default().push(it);
        }
        workers.retain(|_, moves| moves.len() >= SMALLEST_GROUP);
        let row = |node: String, it: &Move| {
            [node, it.component.to_owned(), it.current.clone(), it.target.clone()]
        };
        let single = self
            .components
            .iter()
            .filter(|it| !is_of_worker(it) || !workers.contains_key(&it.current));
        let grouped =
            workers.values().map(|moves| row(format!("{} workers", moves.len()), moves[0]));
        single.map(|it| row(it.node.clone(), it)).chain(grouped).collect()
    }
}
