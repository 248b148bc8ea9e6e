//! Finds the differences between two trees, and holds them against the documented list.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

const LIST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/coming-from-kubeadm.md");
const WAYS: [&str; 4] = ["added", "missing", "changed", "reordered"];

/// An example of each difference, by key: one of `WAYS`, a space and a path.
#[derive(Default)]
pub struct Differences(BTreeMap<String, String>);

impl Differences {
    pub fn collect(&mut self, case: &str, path: &str, kubeadm: &Value, ours: &Value) {
        let way = match (kubeadm, ours) {
            _ if kubeadm == ours => return,
            (Value::Object(a), Value::Object(b)) => {
                for name in [a, b].into_iter().flat_map(Map::keys) {
                    self.collect(case, &format!("{path}/{name}"), &kubeadm[name], &ours[name]);
                }
                return;
            }
            (Value::Null, _) => "added",
            (_, Value::Null) => "missing",
            (Value::Array(a), Value::Array(b)) if sorted(a) == sorted(b) => "reordered",
            _ => "changed",
        };
        let example = format!("in {case}\n    kubeadm:   {kubeadm}\n    kubestrap: {ours}");
        self.0.entry(format!("{way} {path}")).or_insert(example);
    }

    /// Fails on a difference that is not listed, and on a key under `root` that nothing matched.
    #[track_caller]
    pub fn assert_as_listed(&self, root: &str) {
        let page = std::fs::read_to_string(LIST).expect("the list of differences");
        let first_cells = page.lines().filter_map(|row| row.strip_prefix('|')?.split('|').next());
        let code = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
        let is_ours =
            |key: &&str| WAYS.iter().any(|way| key.starts_with(&format!("{way} {root}/")));
        let keys: BTreeSet<_> = code.filter(is_ours).collect();

        let mut problems = Vec::new();
        for (found, example) in &self.0 {
            if !keys.iter().any(|key| matches(key, found)) {
                problems.push(format!("not listed: `{found}` {example}"));
            }
        }
        for key in keys {
            if !self.0.keys().any(|found| matches(key, found)) {
                problems.push(format!("listed, but no longer so: `{key}`"));
            }
        }
        assert!(problems.is_empty(), "against {LIST}:\n{}", problems.join("\n"));
    }
}

/// `*` stands for any text.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else { return pattern == text };
    let Some(text) = text.strip_prefix(start) else { return false };
    (0..=text.len()).filter_map(|skip| text.get(skip..)).any(|rest| matches(pattern, rest))
}

fn sorted(items: &[Value]) -> Vec<String> {
    let mut items: Vec<_> = items.iter().map(Value::to_string).collect();
    items.sort();
    items
}
