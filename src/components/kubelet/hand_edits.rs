//! Carrying what an operator has changed in one node's kubelet files into their next version.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::defaults::SOCKET_FIELD;
use super::flags_file::DERIVED_FLAGS;
use crate::components::component_config::without_fillers;
use crate::config::{Arg, Duration};
use crate::io::host::paths;
use crate::report::difference::Difference;
use crate::report::error::{Code, Failure};
use crate::report::events::Events;

/// What the node's files were made from. Whatever else they have is a hand edit.
#[derive(Default)]
pub struct Baseline {
    /// `config.yaml` as last rendered. A node that kubeadm set up has none.
    pub document: Option<Value>,
    /// Without that: what the cluster has stored at some time, with this node's patches.
    pub earlier: Vec<Value>,
    pub flags: Vec<Arg>,
}

#[derive(Default)]
pub struct HandEdits {
    /// A line for each that is carried.
    pub kept: Vec<String>,
    /// A line for each setting that the new file changes too.
    pub conflicts: Vec<String>,
}

impl Baseline {
    /// `rendered` with the edits of `live`. It is not to be used while there are conflicts.
    pub fn carry(&self, live: &Value, rendered: &Value) -> (Value, HandEdits) {
        let mut edits = HandEdits::default();
        if live.is_null() {
            return (rendered.clone(), edits);
        }
        // kubeadm has rewritten the file since, if it has gained a section that only kubeadm fills in.
        let recorded =
            self.document.as_ref().filter(|it| has_log_options(it) || !has_log_options(live));
        let bases: Vec<_> = match recorded {
            Some(recorded) => vec![settings_in(recorded)],
            None => [Value::Null].into_iter().chain(self.earlier.iter().map(settings_in)).collect(),
        };
        let bases: Vec<_> = bases.iter().collect();
        let mut merged = edits.merge("", &bases, &settings_in(live), &settings_in(rendered));
        if edits.kept.is_empty() && edits.conflicts.is_empty() {
            return (rendered.clone(), edits);
        }
        if let Some(socket) = rendered.get(SOCKET_FIELD) {
            merged[SOCKET_FIELD] = socket.clone();
        }
        (merged, edits)
    }

    /// A flag that is given anew outranks an edit of it.
    pub(super) fn carry_flags(&self, live: &[Arg], mut rendered: Vec<Arg>) -> Vec<Arg> {
        let is_given_anew =
            |name: &str| rendered.iter().any(|it| it.name == name && !self.flags.contains(it));
        let is_edit = |arg: &&Arg| {
            !DERIVED_FLAGS.contains(&arg.name.as_str())
                && !self.flags.contains(arg)
                && !is_given_anew(&arg.name)
        };
        let edits: Vec<_> = live.iter().filter(is_edit).cloned().collect();
        rendered.retain(|arg| edits.iter().all(|edit| edit.name != arg.name) || live.contains(arg));
        [rendered, edits].concat()
    }
}

impl HandEdits {
    /// Fails if they cannot be kept, and otherwise lists them.
    pub fn accept(&self, events: &Events) -> Result<(), Failure> {
        self.refuse_conflicts()?;
        if !self.kept.is_empty() {
            events.note(format!(
                "keeping the hand edits of {}:\n{}",
                paths::KUBELET_CONFIG,
                self.kept.join("\n")
            ));
        }
        Ok(())
    }

    pub fn refuse_conflicts(&self) -> Result<(), Failure> {
        if self.conflicts.is_empty() {
            return Ok(());
        }
        let (file, lines) = (paths::KUBELET_CONFIG, self.conflicts.join("\n"));
        let message = format!(
            "{file} has other values than it would get, and they may be hand edits (here -> new):\n{lines}"
        );
        Err(Failure::new(Code::Conflict, message).next_step(
            "to take a new value, write it into that file; to keep this node's, add a \
             kubeletconfiguration.yaml with it to all the patches that this node has, and pass \
             them with --patches. Then run this command again",
        ))
    }

    /// The first of `bases` is the one that is certain, or null.
    fn merge(&mut self, path: &str, bases: &[&Value], live: &Value, new: &Value) -> Value {
        if same(live, new) || bases.iter().any(|base| same(base, live)) {
            return new.clone();
        }
        if [live, new].iter().all(|it| it.is_object() || it.is_null()) {
            let (mut merged, mut seen) = (Map::new(), BTreeSet::new());
            let names = [new, live].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
            for name in names.filter(|name| seen.insert(*name)) {
                let path = format!("{path}.{name}");
                let bases: Vec<_> = bases.iter().map(|it| &it[name]).collect();
                let value =
                    self.merge(path.trim_start_matches('.'), &bases, &live[name], &new[name]);
                merged.insert(name.clone(), value);
            }
            merged.retain(|_, value| !value.is_null());
            return if merged.is_empty() { Value::Null } else { merged.into() };
        }
        let line = |before: &Value, after: &Value| {
            Difference { path: path.to_owned(), before: before.clone(), after: after.clone() }
                .to_string()
        };
        if same(bases[0], new) {
            self.kept.push(line(new, live));
        } else {
            self.conflicts.push(line(live, new));
        }
        live.clone()
    }
}

/// The runtime's socket has rules of its own.
fn settings_in(document: &Value) -> Value {
    let mut fields = document.as_object().map(without_fillers).unwrap_or_default();
    fields.shift_remove(SOCKET_FIELD);
    fields.into()
}

fn has_log_options(document: &Value) -> bool {
    document["logging"]["options"]["text"]["infoBufferSize"] == "0"
}

/// kubeadm writes `5m` as `5m0s`.
fn same(a: &Value, b: &Value) -> bool {
    let duration = |it: &Value| it.as_str()?.parse::<Duration>().ok();
    a == b || duration(a).is_some_and(|it| Some(it) == duration(b))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Of one nested setting; 0 stands for none.
    fn outcome(recorded: Option<u8>, earlier: &[u8], live: u8, new: u8) -> Option<u8> {
        let document = |value: u8| json!({"kind": "K", "evictionHard": {"memory.available": (value > 0).then_some(value)}});
        let baseline = Baseline {
            document: recorded.map(document),
            earlier: earlier.iter().copied().map(document).collect(),
            flags: Vec::new(),
        };
        let (merged, edits) = baseline.carry(&document(live), &document(new));
        let value = merged["evictionHard"]["memory.available"].as_u64().unwrap_or(0);
        edits.conflicts.is_empty().then_some(value as u8)
    }

    #[test]
    fn with_a_record_an_edit_is_kept_unless_the_setting_changes_too() {
        for base in 0..3 {
            for live in 0..3 {
                for new in 0..3 {
                    let expected = if live == base || live == new {
                        Some(new)
                    } else {
                        (base == new).then_some(live)
                    };
                    assert_eq!(
                        outcome(Some(base), &[], live, new),
                        expected,
                        "{base} {live} {new}"
                    );
                }
            }
        }
    }

    #[test]
    fn without_one_only_what_the_cluster_never_had_is_an_edit() {
        assert_eq!(outcome(None, &[], 1, 0), Some(1));
        assert_eq!(outcome(None, &[], 0, 2), Some(2));
        assert_eq!(outcome(None, &[], 1, 2), None);
        assert_eq!(outcome(None, &[3, 1], 1, 2), Some(2));
        assert_eq!(outcome(None, &[1], 1, 0), Some(0));
        assert!(same(&json!("5m"), &json!("5m0s")));
    }

    #[test]
    fn what_kubeadm_has_written_since_the_record_is_no_edit() {
        let (bare, stored) = (json!({"kind": "K"}), json!({"kind": "K", "maxPods": 5}));
        let baseline =
            Baseline { document: Some(bare.clone()), earlier: vec![stored.clone()], flags: vec![] };
        let rewritten = json!({"kind": "K", "maxPods": 5, "logging": {"options": {"text": {"infoBufferSize": "0"}}}});
        assert_eq!(baseline.carry(&rewritten, &bare).0, bare);
        assert_eq!(baseline.carry(&stored, &bare).0, stored);
    }

    #[test]
    fn a_flag_from_nowhere_stays_and_one_that_was_configured_follows_the_configuration() {
        let flags = |text: &str| -> Vec<_> {
            text.split(' ').map(|it| Arg::new(&it[..1], &it[1..])).collect()
        };
        let baseline = Baseline { flags: flags("a1 b1 c1 d1"), ..Baseline::default() };
        assert_eq!(
            baseline.carry_flags(&flags("a1 b2 c2 d1 e1"), flags("b1 c3 d2")),
            flags("c3 d2 b2 e1")
        );
    }
}
