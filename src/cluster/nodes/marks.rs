//! The labels and taints that kubestrap keeps on a Node. It notes which it has set, so that it can
//! take those off again and leave all others alone.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::{Node, Taint};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::registration::CONTROL_PLANE_LABEL;
use crate::config::label_problem;

const MANAGED: &str = "kubestrap.io/managed";
const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

/// What a Node is to have.
pub struct Marks {
    pub labels: BTreeMap<String, String>,
    /// If given, they also decide on the control plane's usual taint.
    pub taints: Option<Vec<Taint>>,
}

/// What a Node has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LiveMarks {
    pub labels: BTreeMap<String, String>,
    /// As `key=value:effect`.
    pub taints: Vec<String>,
    /// The keys of the labels, and the taints, that `node label` has set.
    pub managed: Vec<String>,
}

impl LiveMarks {
    pub fn of(node: &Node) -> Self {
        let managed = node.metadata.annotations.as_ref().and_then(|it| it.get(MANAGED));
        Self {
            labels: node.metadata.labels.clone().unwrap_or_default(),
            taints: taints_of(node).iter().map(taint_text).collect(),
            managed: managed
                .map_or("", String::as_str)
                .split_terminator(',')
                .map(String::from)
                .collect(),
        }
    }
}

impl Marks {
    pub fn differ_from(&self, live: &LiveMarks) -> bool {
        self.labels.iter().any(|(key, value)| live.labels.get(key) != Some(value))
            || self.taint_texts().any(|taint| !live.taints.contains(&taint))
            || live.labels.keys().chain(&live.taints).any(|it| self.drops(it, live))
    }

    pub fn apply_to(&self, node: &mut Node) {
        let live = LiveMarks::of(node);
        let labels = node.metadata.labels.get_or_insert_default();
        labels.retain(|key, _| !self.drops(key, &live));
        labels.extend(self.labels.clone());

        let wanted = self.taints.as_deref().unwrap_or_default();
        let mut taints = taints_of(node).to_vec();
        let is_replaced = |old: &Taint| {
            wanted
                .iter()
                .any(|it| (&it.key, &it.effect) == (&old.key, &old.effect) && it.value != old.value)
        };
        taints.retain(|taint| !self.drops(&taint_text(taint), &live) && !is_replaced(taint));
        taints.extend(wanted.iter().filter(|it| !live.taints.contains(&taint_text(it))).cloned());
        node.spec.get_or_insert_default().taints = Some(taints).filter(|it| !it.is_empty());

        let mut managed: Vec<_> = self.labels.keys().cloned().chain(self.taint_texts()).collect();
        managed.retain(|it| *it != usual_taint());
        let annotations = node.metadata.annotations.get_or_insert_default();
        match managed.is_empty() {
            true => annotations.remove(MANAGED),
            false => annotations.insert(MANAGED.to_owned(), managed.join(",")),
        };
    }

    pub fn taint_texts(&self) -> impl Iterator<Item = String> {
        self.taints.iter().flatten().map(taint_text)
    }

    /// `mark` is a label's key or a taint. Only a taint has a colon, so the two never clash.
    fn drops(&self, mark: &String, live: &LiveMarks) -> bool {
        let is_ours =
            live.managed.contains(mark) || self.taints.is_some() && *mark == usual_taint();
        is_ours && !self.labels.contains_key(mark) && self.taint_texts().all(|it| it != *mark)
    }
}

fn usual_taint() -> String {
    format!("{CONTROL_PLANE_LABEL}:NoSchedule")
}

pub fn taints_of(node: &Node) -> &[Taint] {
    node.spec.as_ref().and_then(|spec| spec.taints.as_deref()).unwrap_or_default()
}

fn taint_text(Taint { key, value, effect, .. }: &Taint) -> String {
    match value.as_deref().unwrap_or_default() {
        "" => format!("{key}:{effect}"),
        value => format!("{key}={value}:{effect}"),
    }
}

/// From `key=value`, or a bare key.
pub fn parse_label(text: &str) -> Result<(String, String)> {
    let (key, value) = text.split_once('=').unwrap_or((text, ""));
    match label_problem(key, value) {
        Some(problem) => bail!(problem),
        None => Ok((key.to_owned(), value.to_owned())),
    }
}

pub fn parse_taint(text: &str) -> Result<Taint> {
    let Some((label, effect)) = text.split_once(':').filter(|(_, effect)| EFFECTS.contains(effect))
    else {
        bail!("{text:?} must end with a colon and one of {}", EFFECTS.join(", "));
    };
    let (key, value) = parse_label(label)?;
    Ok(Taint {
        key,
        value: Some(value).filter(|it| !it.is_empty()),
        effect: effect.to_owned(),
        time_added: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marks(labels: &[&str], taints: Option<&[&str]>) -> Marks {
        Marks {
            labels: labels.iter().map(|it| parse_label(it).unwrap()).collect(),
            taints: taints.map(|list| list.iter().map(|it| parse_taint(it).unwrap()).collect()),
        }
    }

    #[test]
    fn only_what_was_set_here_is_taken_off_again() {
        let (mut node, usual) = (Node::default(), usual_taint());
        marks(&["theirs=1"], Some(&[&usual, "theirs:NoExecute"])).apply_to(&mut node);
        node.metadata.annotations = None;
        for (wanted, labels, taints) in [
            (marks(&["a=1", "b"], None), "a b theirs", format!("{usual} theirs:NoExecute")),
            (
                marks(&["a=2"], Some(&["t=1:NoSchedule"])),
                "a theirs",
                "theirs:NoExecute t=1:NoSchedule".to_owned(),
            ),
            (
                marks(&[], Some(&["t=2:NoSchedule", &usual])),
                "theirs",
                format!("theirs:NoExecute t=2:NoSchedule {usual}"),
            ),
            (marks(&[], None), "theirs", format!("theirs:NoExecute {usual}")),
        ] {
            assert!(wanted.differ_from(&LiveMarks::of(&node)));
            wanted.apply_to(&mut node);
            let live = LiveMarks::of(&node);
            assert!(!wanted.differ_from(&live));
            assert_eq!(
                (Vec::from_iter(live.labels.into_keys()).join(" ").as_str(), live.taints.join(" ")),
                (labels, taints)
            );
        }
    }
}
