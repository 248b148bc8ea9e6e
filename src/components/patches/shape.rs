//! Checks patches and their results against the target's type. Kubernetes drops an unknown field,
//! and the kubelet a malformed static Pod, without a word.

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Target;
use crate::config::{is_kubelet_field, kubelet_type_errors};

pub fn check(target: Target, document: &mut Value) -> Result<()> {
    ensure!(document.is_object(), "the result is not a mapping");
    if target == Target::KubeletConfiguration {
        if let Some(problem) = kubelet_type_errors("", document).first() {
            bail!("{}: {}", problem.field, problem.message);
        }
        return Ok(());
    }
    quote_quantities(document, false);
    let document = &*document;
    let template = &document["spec"]["template"]["spec"];
    let pod = match target {
        Target::CoreDnsDeployment => Deployment::deserialize(document).map(|_| template)?,
        Target::KubeProxyDaemonSet => DaemonSet::deserialize(document).map(|_| template)?,
        _ => Pod::deserialize(document).map(|_| &document["spec"])?,
    };
    let containers = PodSpec::deserialize(pod)?.containers;
    ensure!(!containers.is_empty(), "no container is left");
    for container in containers {
        // A misspelt name in a strategic patch adds a container instead of changing one.
        ensure!(container.image.is_some(), "container {:?} has no image", container.name);
    }
    Ok(())
}

/// Kubernetes reads `cpu: 1` as `"1"`; its Rust types do not.
fn quote_quantities(value: &mut Value, is_quantity: bool) {
    match value {
        Value::Number(number) if is_quantity => *value = number.to_string().into(),
        Value::Array(items) => items.iter_mut().for_each(|item| quote_quantities(item, false)),
        Value::Object(fields) => {
            for (name, field) in fields {
                let holders = ["limits", "requests", "overhead", "sizeLimit", "divisor"];
                quote_quantities(field, is_quantity || holders.contains(&name.as_str()));
            }
        }
        _ => {}
    }
}

/// For a strategic or merge patch. A field that is newer than our types is among them.
pub fn unknown_fields(target: Target, patch: &Value) -> Vec<String> {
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
