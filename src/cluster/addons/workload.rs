//! Pieces that the built-in addons share.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1::ServiceAccount;
use serde_json::Value;

use crate::components::component_config;
use crate::io::kube::{SYSTEM, meta};

pub fn text_map<const N: usize>(pairs: [(&str, &str); N]) -> Option<BTreeMap<String, String>> {
    Some(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).into())
}

pub fn service_account(name: &str) -> ServiceAccount {
    ServiceAccount { metadata: meta(SYSTEM, name), ..Default::default() }
}

/// For one of the YAML files in this directory.
pub fn parse(text: &str) -> Result<Value> {
    Ok(component_config::parse("a built-in addon", text)?.into())
}

pub fn container(workload: &mut Value) -> &mut Value {
    &mut workload["spec"]["template"]["spec"]["containers"][0]
}

pub fn append(list: &mut Value, item: Value) {
    if let Value::Array(items) = list {
        items.push(item);
    }
}
