//! Rewrites documents of older API versions into v1beta4's shape.

use std::sync::Arc;

use super::{Setting, overlay};
use crate::config::yaml::{Content, Node};
use crate::config::{Kind, path};

const ARGUMENT_MAPS: [&str; 5] = [
    "apiServer.extraArgs",
    "controllerManager.extraArgs",
    "scheduler.extraArgs",
    "etcd.local.extraArgs",
    "nodeRegistration.kubeletExtraArgs",
];

/// Each timeout's old document and path, then its new ones. No kind has two.
const MOVED: [(Kind, &str, Kind, &str); 2] = [
    (
        Kind::Cluster,
        "apiServer.timeoutForControlPlane",
        Kind::Init,
        "timeouts.controlPlaneComponentHealthCheck",
    ),
    (Kind::Join, "discovery.timeout", Kind::Join, "timeouts.discovery"),
];

/// Fields of ClusterConfiguration that are gone, each with the value that still holds.
const REMOVED: [(&str, &str); 2] = [("dns.type", "CoreDNS"), ("useHyperKubeImage", "false")];

/// Whether an unknown field asks for nothing. Generators such as kind give every document `metadata`.
pub fn is_harmless(kind: Kind, field: &str, value: &Node) -> bool {
    let still_holds = |(name, usual): &(&str, &str)| {
        *name == field && (value.is_unset() || value.text() == Some(usual))
    };
    field == "metadata" || kind == Kind::Cluster && REMOVED.iter().any(still_holds)
}

/// Returns the setting that v1beta4 keeps in another document, if there is one.
pub fn from_v1beta3(kind: Kind, fields: &mut Node) -> Option<Setting> {
    for field in ARGUMENT_MAPS {
        let Some(map) = path::find(fields, field).filter(|node| node.entries().is_some()) else {
            continue;
        };
        let mut args = overlay::as_args(map).unwrap_or_default();
        args.sort_by_cached_key(|arg| arg.get("name").and_then(Node::text).map(str::to_owned));
        let list = map.with(Content::List(Arc::new(args)));
        if let Some(target) = path::make(fields, field, &list) {
            *target = list;
        }
    }
    let (_, old_path, new_kind, new_path) = MOVED.into_iter().find(|(old, ..)| *old == kind)?;
    let value = path::remove(fields, old_path)?;
    if new_kind == kind {
        overlay::fill(fields, new_path, &value);
        return None;
    }
    Some(Setting { kind: new_kind, path: new_path.to_owned(), value })
}

/// Also reads v1beta1, whose fields are a subset.
pub fn from_v1beta2(kind: Kind, fields: &mut Node) -> Option<Setting> {
    for (field, _) in REMOVED {
        if path::find(fields, field).is_some_and(|value| is_harmless(kind, field, value)) {
            path::remove(fields, field);
        }
    }
    from_v1beta3(kind, fields)
}

/// What became of a field that older versions had.
pub fn fate(kind: Kind, field: &str) -> Option<String> {
    match (kind, field) {
        (Kind::Cluster, "dns.type") => {
            Some("it was removed: the only built-in DNS addon is `coredns`".to_owned())
        }
        (Kind::Cluster, "useHyperKubeImage") => {
            Some("it was removed with the hyperkube image".to_owned())
        }
        _ => MOVED
            .iter()
            .find(|(old_kind, old, ..)| (*old_kind, *old) == (kind, field))
            .map(|(_, _, kind, new)| format!("in v1beta4 it is `{new}` of {kind}")),
    }
}
