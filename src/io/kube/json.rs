//! Comparing objects as JSON.

use serde_json::{Map, Value};

/// Whether `live` has every field of `wanted`. The server adds defaults and drops empty values.
pub(super) fn holds_all_of(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Object(fields)) => {
            fields.iter().all(|(name, field)| holds_all_of(&live[name], field))
        }
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len()
                && live.iter().zip(wanted).all(|(live, wanted)| holds_all_of(live, wanted))
        }
        (Value::Null, Value::Array(wanted)) => wanted.is_empty(),
        _ => live == wanted,
    }
}

/// The RFC 7386 patch that turns `before` into `after`, or `None` if they are the same.
pub(super) fn merge_patch_between(before: &Value, after: &Value) -> Option<Value> {
    let (Value::Object(before), Value::Object(after)) = (before, after) else {
        return (before != after).then(|| after.clone());
    };
    let removed = before.keys().filter(|name| !after.contains_key(*name));
    let mut patch: Map<_, _> = removed.map(|name| (name.clone(), Value::Null)).collect();
    for (name, field) in after {
        let change = merge_patch_between(before.get(name).unwrap_or(&Value::Null), field);
        patch.extend(change.map(|change| (name.clone(), change)));
    }
    (!patch.is_empty()).then(|| patch.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn server_defaults_are_no_difference_but_a_longer_list_is() {
        let wanted = json!({"spec": {"ports": [{"port": 53}], "resources": {}}});
        assert!(holds_all_of(
            &json!({"spec": {"ports": [{"port": 53, "protocol": "TCP"}]}}),
            &wanted
        ));
        assert!(!holds_all_of(&json!({"spec": {"ports": [{"port": 53}, {"port": 54}]}}), &wanted));
    }

    #[test]
    fn a_merge_patch_holds_only_the_difference() {
        let before = json!({"data": {"same": "1", "gone": "2", "changed": "3"}});
        let after = json!({"data": {"same": "1", "changed": "4", "new": "5"}});
        let expected = json!({"data": {"gone": null, "changed": "4", "new": "5"}});
        assert_eq!(merge_patch_between(&before, &after), Some(expected));
        assert_eq!(merge_patch_between(&before, &before), None);
    }
}
