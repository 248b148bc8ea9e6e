//! Checks a patched document, since the kubelet drops a malformed static Pod without a word.

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use serde::Deserialize;
use serde_json::Value;

use super::Target;
use crate::config::kubelet_type_errors;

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
pub fn quote_quantities(value: &mut Value, is_quantity: bool) {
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
