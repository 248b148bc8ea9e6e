//! Files and objects as trees in which layout, and what is random, make no difference.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use super::certificates;

/// `input` is all that the tools were given.
pub fn of_text(text: &str, input: &str) -> Value {
    if text.starts_with("-----BEGIN") {
        return certificates::describe(text.as_bytes());
    }
    if let Some(words) = text.strip_prefix("KUBELET_KUBEADM_ARGS=") {
        return flags(words.trim().trim_matches('"').split_whitespace());
    }
    match serde_yaml::from_str(text) {
        Ok(document @ Value::Object(_)) => of_document(document, input),
        _ => text.split_whitespace().collect::<Vec<_>>().join(" ").into(),
    }
}

pub fn of_document(mut document: Value, input: &str) -> Value {
    match document["kind"].as_str().unwrap_or_default() {
        "KubeletConfiguration" => drop_zeros(&mut document, input, false),
        "KubeProxyConfiguration" => drop_zeros(&mut document, input, true),
        "ConfigMap" => {
            for value in fields(&mut document["data"]) {
                *value = of_text(value.as_str().expect("text"), input);
            }
        }
        _ => {}
    }
    simplify("", &mut document);
    document
}

fn simplify(field: &str, value: &mut Value) {
    match (field, &mut *value) {
        ("command", Value::Array(words)) => *value = flags(words.iter().filter_map(Value::as_str)),
        (_, Value::String(encoded)) if field.ends_with("-data") => {
            *value = certificates::describe(&BASE64_STANDARD.decode(encoded).expect("base64"));
        }
        (_, Value::Array(items)) => {
            items.iter_mut().for_each(|item| simplify("", item));
            if ["containers", "volumes", "volumeMounts", "users", "clusters"].contains(&field) {
                let name = |item: &Value| item["name"].as_str().unwrap_or_default().to_owned();
                *value = items.drain(..).map(|item| (name(&item), item)).collect::<Value>();
            }
        }
        (_, Value::Object(fields)) => {
            fields.iter_mut().for_each(|(name, value)| simplify(name, value));
            fields.retain(|name, value| {
                let is_empty = [json!(null), json!({}), json!([]), json!("")].contains(value);
                !is_empty && !is_filled_in_by_the_api(field, name, value)
            });
            fields.sort_keys();
        }
        _ => {}
    }
}

fn is_filled_in_by_the_api(parent: &str, name: &str, value: &Value) -> bool {
    matches!((parent, name), (_, "status" | "resourceVersion") | ("fieldRef", "apiVersion"))
        || (parent, name, value) == ("", "apiGroup", &json!("rbac.authorization.k8s.io"))
}

/// Each word's values by name, in their order.
fn flags<'a>(words: impl Iterator<Item = &'a str>) -> Value {
    let mut flags = Map::new();
    for (name, value) in words.map(|word| word.split_once('=').unwrap_or((word, ""))) {
        flags.entry(name).or_insert(json!([])).as_array_mut().expect("a list").push(value.into());
    }
    flags.into()
}

/// Go writes unset fields as zeros. One that the input names was set, and stays.
fn drop_zeros(value: &mut Value, input: &str, false_is_zero: bool) {
    let Value::Object(fields) = value else { return };
    let zeros = [json!(0), json!("0"), json!("0s"), json!("")];
    fields.retain(|name, value| {
        drop_zeros(value, input, false_is_zero);
        let is_zero = zeros.contains(value) || (false_is_zero && *value == false);
        !is_zero || input.contains(&format!("\"{name}\""))
    });
}

pub fn fields(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    object.as_object_mut().into_iter().flat_map(Map::values_mut)
}
