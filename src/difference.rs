//! How two documents differ, field by field, for people to read.

use std::fmt;

use serde_json::Value;

pub struct Difference {
    pub path: String,
    pub before: Value,
    pub after: Value,
}

/// An absent field, a null and an empty section all count as the same.
pub fn between(path: &str, before: &Value, after: &Value) -> Vec<Difference> {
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

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |value: &Value| {
            if value.is_null() { "(not set)".to_owned() } else { value.to_string() }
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
}
