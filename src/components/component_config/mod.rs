//! How a component's settings are put together from the user's and the defaults, and stored.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Map, Value, json};

use crate::config::release::Version;
use crate::config::yaml::{self, Limits};
use crate::config::{Arg, ExtraArgs, Kind};

/// `extra` replaces the defaults of the same name. The order is that of the release's kubeadm,
/// except that repeats always stay as given: the first `service-account-issuer` is the one that signs.
pub fn merge_args(mut defaults: Vec<Arg>, extra: &ExtraArgs, version: &Version) -> Vec<Arg> {
    let sorted = |mut args: Vec<Arg>| {
        args.sort_by(|a, b| a.name.cmp(&b.name));
        args
    };
    defaults.retain(|default| extra.get(&default.name).is_none());
    let args = [sorted(defaults), extra.0.clone()].concat();
    if version.sorts_extra_args() { sorted(args) } else { args }
}

/// Adds `defaults` where `document` says nothing. As in Go, an empty string says nothing.
pub fn fill(document: &mut Map<String, Value>, defaults: Value) {
    let Value::Object(defaults) = defaults else { return };
    for (name, default) in defaults {
        match document.entry(name).or_insert(Value::Null) {
            Value::Object(inner) => fill(inner, default),
            unset if unset.is_null() || *unset == "" => *unset = default,
            _ => {}
        }
    }
}

pub fn parse(origin: &str, text: &str) -> Result<Map<String, Value>> {
    let documents = yaml::documents(origin, text.as_bytes(), Limits::CONFIGURATION)?;
    let first = documents.into_iter().find_map(|document| match document {
        Value::Object(fields) => Some(fields),
        _ => None,
    });
    first.with_context(|| format!("{origin} holds no configuration"))
}

pub fn entry<'a>(config_map: &'a ConfigMap, key: &str) -> Option<&'a str> {
    config_map.data.as_ref()?.get(key).map(String::as_str)
}

/// Unset fields as kubeadm writes them, since scripts change such lines with a search and replace.
pub fn fillers(kind: Kind) -> Value {
    let text = match kind {
        Kind::KubeProxy => include_str!("kube-proxy-fillers.yaml"),
        _ => include_str!("kubelet-fillers.yaml"),
    };
    serde_yaml::from_str(text).unwrap_or_default()
}

/// A kubelet's or kube-proxy's document without the zero values that kubeadm writes for unset fields.
pub fn without_fillers(document: &Map<String, Value>) -> Map<String, Value> {
    let is_kube_proxy = document.get("kind").is_some_and(|kind| kind == Kind::KubeProxy.name());
    pruned(document, "", &|path, value| {
        let is_zero = [json!(0), json!(""), json!("0"), json!("0s"), json!(false)].contains(value);
        let is_within = |fields: &[&str]| fields.iter().any(|field| path.starts_with(field));
        match is_kube_proxy {
            true => is_zero && !is_within(&KUBE_PROXY_ZEROS),
            false => {
                *value == "0s" || is_zero && is_within(&[".logging.", ".containerRuntimeEndpoint"])
            }
        }
    })
}

/// The fields of kube-proxy's for which zero is a choice.
const KUBE_PROXY_ZEROS: [&str; 9] = [
    ".iptables.masqueradeBit",
    ".conntrack.maxPerCore",
    ".conntrack.min",
    ".conntrack.tcpCloseWait",
    ".conntrack.tcpEstablished",
    ".featureGates.",
    ".iptables.localhostNodePorts",
    ".oomScoreAdj",
    ".nftables.masqueradeBit",
];

fn pruned(
    section: &Map<String, Value>,
    path: &str,
    is_filler: &dyn Fn(&str, &Value) -> bool,
) -> Map<String, Value> {
    let kept = section.iter().filter_map(|(name, value)| {
        let path = format!("{path}.{name}");
        let value = match value {
            Value::Object(inner) => {
                Some(pruned(inner, &path, is_filler)).filter(|it| !it.is_empty())?.into()
            }
            _ if value.is_null() || is_filler(&path, value) => return None,
            _ => value.clone(),
        };
        Some((name.clone(), value))
    });
    kept.collect()
}
