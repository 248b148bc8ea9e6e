//! How two documents differ, field by field, for people to read.

use std::fmt;

use serde_json::{Map, Value, json};

use crate::report::redaction::{Redaction, is_secret_field};

pub struct Difference {
    pub path: String,
    pub before: Value,
    pub after: Value,
}

/// An absent field, a null and an empty section all count as the same.
pub fn between(path: &str, before: &Value, after: &Value) -> Vec<Difference> {
    if let (Some(before), Some(after)) = (by_name(before), by_name(after))
        && before != after
    {
        return between(path, &before, &after);
    }
    let is_section = |value: &Value| value.is_object() || value.is_null();
    if !(is_section(before) && is_section(after)) {
        let difference =
            || Difference { path: path.to_owned(), before: before.clone(), after: after.clone() };
        return (before != after).then(difference).into_iter().collect();
    }
    let sections = [before, after].into_iter().filter_map(Value::as_object);
    let names: std::collections::BTreeSet<_> =
        sections.flat_map(|section| section.keys()).collect();
    let inside = |name: &String| {
        between(format!("{path}.{name}").trim_start_matches('.'), &before[name], &after[name])
    };
    names.into_iter().flat_map(inside).collect()
}

/// A list of named entries as a section, so that only the entries that differ are shown.
fn by_name(list: &Value) -> Option<Value> {
    let mut section = Map::new();
    for entry in list.as_array().or(list.is_null().then_some(&Vec::new()))? {
        let mut fields = entry.as_object()?.clone();
        let name = fields.shift_remove("name")?.as_str()?.to_owned();
        let value = if fields.len() == 1 { fields.shift_remove("value") } else { None };
        let value = value.unwrap_or(fields.into());
        section.entry(name).and_modify(|first| *first = json!([first, value])).or_insert(value);
    }
    Some(section.into())
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut redaction = Redaction::default();
        let mut shown = |value: &Value| match value {
            Value::Null => "(not set)".to_owned(),
            _ if is_secret_field(&self.path) => "(withheld)".to_owned(),
            _ => {
                let mut value = value.clone();
                redaction.apply(&mut value);
                value.to_string()
            }
        };
        write!(out, "{}: {} -> {}", self.path, shown(&self.before), shown(&self.after))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn only_real_changes_are_listed_with_their_paths() {
        let before = json!({"dns": {}, "networking": {"podSubnet": "a", "dnsDomain": "x"}});
        let after = json!({"networking": {"dnsDomain": "x"}, "addons": ["coredns"]});
        let lines: Vec<_> =
            super::between("", &before, &after).iter().map(ToString::to_string).collect();
        assert_eq!(
            lines,
            [r#"addons: (not set) -> ["coredns"]"#, r#"networking.podSubnet: "a" -> (not set)"#]
        );
    }

    #[test]
    fn no_credential_is_shown() {
        let args = [
            json!({"name": "a", "value": "1"}),
            json!({"name": "client-secret", "value": "hunter2"}),
        ];
        let before = json!({"reordered": {"extraArgs": args}});
        let after = json!({
            "reordered": {"extraArgs": [args[1], args[0]]},
            "extraArgs": [{"name": "auth-token", "value": "hunter2"}, {"name": "url", "value": "https://ann:hunter2@a.test"}],
            "staticPodURLHeader": {"Authorization": ["hunter2"]},
        });
        let shown: Vec<_> =
            super::between("", &before, &after).iter().map(ToString::to_string).collect();
        assert!(shown.len() >= 3 && !shown.concat().contains("hunter2"), "{shown:?}");
    }

    #[test]
    fn named_entries_are_compared_one_by_one_and_variables_are_withheld() {
        let entry = |name, value| json!({"name": name, "value": value});
        let before = json!({"extraArgs": [entry("same", "1"), entry("v", "2")]});
        let after = json!({"extraArgs": [entry("same", "1"), entry("v", "3")], "extraEnvs": [entry("KEY", "hush")]});
        let lines: Vec<_> =
            super::between("", &before, &after).iter().map(ToString::to_string).collect();
        assert_eq!(lines, [r#"extraArgs.v: "2" -> "3""#, "extraEnvs.KEY: (not set) -> (withheld)"]);
    }
}
