//! Files and objects as trees in which layout, and what is random, make no difference.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use super::certificates;

pub fn of_text(text: &str) -> Value {
    if text.starts_with("-----BEGIN") {
        return certificates::describe(text.as_bytes());
    }
    match serde_yaml::from_str(text) {
        Ok(document @ Value::Object(_)) => of_document(document),
        _ => text.split_whitespace().collect::<Vec<_>>().join(" ").into(),
    }
}

pub fn of_document(mut document: Value) -> Value {
    match document["kind"].as_str().unwrap_or_default() {
        // Scripts search these for unset fields too.
        "KubeletConfiguration" | "KubeProxyConfiguration" => return document,
        "ConfigMap" => {
            for value in fields(&mut document["data"]) {
                *value = of_text(value.as_str().expect("text"));
            }
            let data = document["data"].take();
            simplify("", &mut document);
            document["data"] = data;
            return document;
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
pub fn flags<'a>(words: impl Iterator<Item = &'a str>) -> Value {
    let mut flags = Map::new();
    for (name, value) in words.map(|word| word.split_once('=').unwrap_or((word, ""))) {
        flags.entry(name).or_insert(json!([])).as_array_mut().expect("a list").push(value.into());
    }
    flags.into()
}

pub fn fields(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    object.as_object_mut().into_iter().flat_map(Map::values_mut)
}
