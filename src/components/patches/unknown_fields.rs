//! Fields of a patch that its target does not have. Kubernetes would drop them without a word.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::Pod;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Target;
use super::shape::quote_quantities;
use crate::config::is_kubelet_field;

/// For a strategic or merge patch. A field that is newer than our types is among them.
pub fn of(target: Target, patch: &Value) -> Vec<String> {
    let mut patch = patch.clone();
    drop_directives(&mut patch);
    quote_quantities(&mut patch, false);
    let known = match target {
        Target::KubeletConfiguration => {
            let names = patch.as_object().into_iter().flatten().map(|(name, _)| name);
            return names.filter(|name| !is_kubelet_field(name)).cloned().collect();
        }
        Target::CoreDnsDeployment => round_trip::<Deployment>(&patch),
        Target::KubeProxyDaemonSet => round_trip::<DaemonSet>(&patch),
        _ => round_trip::<Pod>(&patch),
    };
    known.map(|known| lost("", &patch, &known)).unwrap_or_default()
}

fn round_trip<T: Serialize + DeserializeOwned>(value: &Value) -> Option<Value> {
    serde_json::to_value(T::deserialize(value).ok()?).ok()
}

fn drop_directives(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_directives),
        Value::Object(fields) => {
            fields.retain(|name, field| !name.starts_with('$') && !field.is_null());
            fields.values_mut().for_each(drop_directives);
        }
        _ => {}
    }
}

fn lost(path: &str, given: &Value, known: &Value) -> Vec<String> {
    match given {
        Value::Array(items) => {
            let each = items.iter().enumerate();
            each.flat_map(|(at, item)| lost(&format!("{path}[{at}]"), item, &known[at])).collect()
        }
        Value::Object(fields) => (fields.iter())
            .flat_map(|(name, field)| {
                let path = format!("{path}{}{name}", if path.is_empty() { "" } else { "." });
                known.get(name).map_or(vec![path.clone()], |known| lost(&path, field, known))
            })
            .collect(),
        _ => Vec::new(),
    }
}
