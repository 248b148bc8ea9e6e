use std::collections::BTreeMap;

use proptest::collection::btree_map;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::strategic::merge;

type Variables = BTreeMap<String, u8>;

fn variables() -> impl Strategy<Value = Variables> {
    btree_map("[a-h]", any::<u8>(), 0..6)
}

fn container(variables: &Variables) -> Value {
    let env = variables.iter().map(|(name, value)| json!({"name": name, "value": value}));
    json!({"env": env.collect::<Value>()})
}

fn merged(mut target: Value, patch: &Value) -> Value {
    merge(&mut target, patch).unwrap();
    target
}

fn mappings() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![Just(Value::Null), any::<u8>().prop_map(Value::from)];
    leaf.prop_recursive(3, 16, 3, |inner| {
        btree_map("[a-c]", inner, 0..3).prop_map(|fields| json!(fields))
    })
}

proptest! {
    #![proptest_config(crate::config::seeded::cases(256))]

    #[test]
    fn lists_merge_by_name_and_the_patch_wins(old in variables(), patch in variables()) {
        let once = merged(container(&old), &container(&patch));
        prop_assert_eq!(&merged(once.clone(), &container(&patch)), &once);
        let mut items = once["env"].as_array().unwrap().clone();
        items.sort_by_key(|item| item["name"].to_string());
        let union = old.into_iter().chain(patch).collect();
        prop_assert_eq!(json!({"env": items}), container(&union));
    }

    #[test]
    fn deleting_an_item_leaves_the_others_in_order(mut old in variables(), name in "[a-h]") {
        let result = merged(container(&old), &json!({"env": [{"name": name, "$patch": "delete"}]}));
        old.remove(&name);
        prop_assert_eq!(result, container(&old));
    }

    #[test]
    fn without_lists_it_is_a_json_merge_patch(mut target in mappings(), patch in mappings()) {
        let strategic = merged(target.clone(), &patch);
        json_patch::merge(&mut target, &patch);
        prop_assert_eq!(strategic, target);
    }
}
