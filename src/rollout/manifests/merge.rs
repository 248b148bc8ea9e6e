//! The three-way merge: what differs between base and live is a hand edit, and is made again in
//! the new manifest unless that changes the same setting.

use serde_json::{Map, Value};

use super::flags::{self, FLAGS};
use super::meaning::{ITEM_LISTS, Meaning, same};
use crate::report::redaction::Redaction;

pub struct Outcome {
    pub merged: Meaning,
    pub edits: Vec<String>,
    pub conflicts: Vec<String>,
}

pub fn three_ways(base: &Meaning, live: &Meaning, new: &Meaning) -> Outcome {
    run(Merge::default(), base, live, new)
}

/// What both have changed gets its new value.
pub fn preferring_new(base: &Meaning, live: &Meaning, new: &Meaning) -> Outcome {
    run(Merge { prefers_new: true, ..Merge::default() }, base, live, new)
}

fn run(merge: Merge, base: &Meaning, live: &Meaning, new: &Meaning) -> Outcome {
    let component = new.component;
    let mut merge = Merge { container: component.name(), ..merge };
    let tree = merge.value(&[], &base.tree, &live.tree, &new.tree);
    Outcome { merged: Meaning { component, tree }, edits: merge.edits, conflicts: merge.conflicts }
}

#[derive(Default)]
struct Merge {
    /// The name of the component's own container.
    container: &'static str,
    prefers_new: bool,
    edits: Vec<String>,
    conflicts: Vec<String>,
    redaction: Redaction,
}

impl Merge {
    fn value(&mut self, path: &[&str], base: &Value, live: &Value, new: &Value) -> Value {
        if same(path, base, live) || same(path, live, new) {
            return new.clone();
        }
        if has_separate_parts(path, base, live, new) {
            return self.parts(path, base, live, new);
        }
        // Which of a repeated flag's values comes first can matter, and what runs now works.
        if matches!(path, [.., FLAGS, _]) && is_reordering(live, new) {
            return live.clone();
        }
        if self.prefers_new && !same(path, base, new) {
            return new.clone();
        }
        let what = self.subject(path);
        let [was, edited, wanted] = [base, live, new].map(|value| self.shown(path, value));
        // Carrying an image would leave the component out of the upgrade.
        if !same(path, base, new) || path == ["spec", "containers", self.container, "image"] {
            self.conflicts.push(format!(
                "{what}: was {was}, is {edited} on this node, and would become {wanted}"
            ));
        } else if base.is_null() {
            self.edits.push(format!("{what}: added as {edited}"));
        } else if live.is_null() {
            self.edits.push(format!("{what}: removed"));
        } else {
            self.edits.push(format!("{what}: changed from {was} to {edited}"));
        }
        live.clone()
    }

    /// In the new manifest's order, with the additions after.
    fn parts(&mut self, path: &[&str], base: &Value, live: &Value, new: &Value) -> Value {
        let mut merged = Map::new();
        for name in [new, live].into_iter().filter_map(Value::as_object).flat_map(Map::keys) {
            if !merged.contains_key(name) {
                let part =
                    self.value(&[path, &[name]].concat(), &base[name], &live[name], &new[name]);
                merged.insert(name.clone(), part);
            }
        }
        merged.retain(|_, part| !part.is_null());
        if merged.is_empty() { Value::Null } else { merged.into() }
    }

    fn subject(&self, path: &[&str]) -> String {
        match path {
            ["spec", "containers", own, rest @ ..]
                if *own == self.container && !rest.is_empty() =>
            {
                match rest {
                    [FLAGS, name] => format!("flag --{name}"),
                    ["env", name] => format!("variable {name}"),
                    ["volumeMounts", at] => format!("mount at {at}"),
                    ["ports", port] => format!("port {port}"),
                    _ => rest.join("."),
                }
            }
            ["spec", "containers" | "initContainers", name] => format!("container {name}"),
            ["spec", "volumes", name] => format!("volume {name}"),
            _ => path.join("."),
        }
    }

    fn shown(&mut self, path: &[&str], value: &Value) -> String {
        let mut value = match (path, value) {
            (_, Value::Null) => return "(not set)".to_owned(),
            ([.., FLAGS, name], _) => flags::words(name, value).collect(),
            (["spec", "containers" | "initContainers", _], _) => value["image"].clone(),
            _ => value.clone(),
        };
        self.redaction.apply(&mut value);
        match (path, &value) {
            ([.., FLAGS, _], Value::Array(words)) => {
                words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
            }
            ([.., "env", _], _) => value.get("value").unwrap_or(&value).to_string(),
            _ => value.to_string(),
        }
    }
}

/// Whether the fields of this value can be merged one by one and still make sense together.
fn has_separate_parts(path: &[&str], base: &Value, live: &Value, new: &Value) -> bool {
    let all = [base, live, new];
    match path {
        [.., list, _] if ITEM_LISTS.contains(list) => false,
        [.., field] if is_collection(field) => all.iter().all(|it| it.is_object() || it.is_null()),
        // Of a probe that one side removed, the other side's edit would be all that is left.
        _ => live.is_object() && new.is_object() && (base.is_object() || base.is_null()),
    }
}

fn is_collection(field: &str) -> bool {
    ITEM_LISTS.contains(&field)
        || ["initContainers", "annotations", "labels", "resources", "requests", "limits"]
            .contains(&field)
}

fn is_reordering(a: &Value, b: &Value) -> bool {
    let sorted = |values: &Value| {
        let mut values: Vec<_> = values.as_array()?.iter().map(Value::to_string).collect();
        values.sort();
        Some(values)
    };
    sorted(a) == sorted(b)
}
