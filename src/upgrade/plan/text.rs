//! A plan for people to read.

use super::{AddonPlan, Offer, Plan, tag};
use crate::addons::upgrade::Outlook;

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
        let other = |offer: &Offer| {
            let Offer { version, reason, .. } = offer;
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
                "The cluster is at {version}. This plan is for {}, {}.\n",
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

fn addon(AddonPlan { name, outlook }: &AddonPlan) -> String {
    match outlook {
        Outlook::Leave { reason } => format!("{name}: left alone, since {reason}"),
        Outlook::Missing { warning } => format!("{name}: {warning}"),
        Outlook::Upgrade { from, to, warning } => {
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

fn commands(offer: &Offer) -> String {
    if offer.steps.is_empty() {
        let is_done = offer.problems.is_empty();
        return if is_done { "Every node is there already.\n".to_owned() } else { String::new() };
    }
    let steps = offer
        .steps
        .iter()
        .map(|step| section(&format!("# on {}", step.node), step.commands.iter().cloned()));
    format!("Run these as root, in this order:\n\n{}", steps.collect::<String>())
}
