//! The files under `/var/lib/kubelet` that configure this node's kubelet.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Taint;
use serde_json::{Map, Value, json};

use super::defaults::{HEALTH_PORT, SOCKET_FIELD};
use super::flags_file::{NAME_FLAG, PAUSE_FLAG, SOCKET_FLAG};
use super::{Baseline, flags_file};
use crate::components::component_config;
use crate::components::patches::{Patches, Target};
use crate::config::release::{FeatureGate, RELEASES};
use crate::config::{Arg, ClusterConfiguration, CriSocket, ExtraArgs, NodeRegistration, yaml};
use crate::io::host::{FileMode, Host, PlannedFile, paths};

/// With systemd-resolved, `/etc/resolv.conf` names a loopback address that Pods cannot reach.
const UPSTREAM_RESOLVERS: &str = "/run/systemd/resolve/resolv.conf";
const RESOLVERS_FIELD: &str = "resolvConf";

/// Their names among the node's rendered manifests.
pub const RENDERED_DOCUMENT: &str = "kubelet";
pub const RENDERED_FLAGS: &str = "kubelet-flags";

pub const FILES: [&str; 3] =
    [paths::KUBELET_CONFIG, paths::KUBELET_FLAGS, paths::KUBELET_INSTANCE_CONFIG];

pub fn patched(document: Map<String, Value>, patches: &Patches) -> Result<Map<String, Value>> {
    let mut document = document.into();
    patches.apply(Target::KubeletConfiguration, &mut document)?;
    Ok(serde_json::from_value(document)?)
}

pub struct Written {
    pub has_changed: bool,
    /// Without hand edits, for the node's record.
    pub rendered: BTreeMap<String, Value>,
}

/// Nothing is written unless all of it can be rendered. With a `baseline`, hand edits are kept.
///
/// `register_taints` is for workers: their kubelet may not taint its Node once it exists.
pub async fn write_files(
    host: &Host,
    cluster_wide: &Map<String, Value>,
    config: &ClusterConfiguration,
    node: &NodeRegistration,
    register_taints: bool,
    patches: &Patches,
    baseline: Option<&Baseline>,
) -> Result<Written> {
    let socket = node.cri_socket.to_string();
    let resolver = Resolver::of(host, cluster_wide).await?;
    let mut document = local_document(cluster_wide, config, &socket, resolver, patches)?;
    let mut flags = flags(config, node, register_taints, &host.hostname());
    let rendered = [(RENDERED_DOCUMENT, document.clone()), (RENDERED_FLAGS, json!(flags))];
    if let Some(baseline) = baseline {
        let edits;
        (document, edits) = baseline.carry(&read_document(host, paths::KUBELET_CONFIG)?, &document);
        edits.accept(host.events())?;
        let configured = flags.clone();
        flags = baseline.carry_flags(&read_flags(host)?.0, flags);
        for Arg { name, .. } in flags.iter().filter(|flag| !configured.contains(flag)) {
            host.events()
                .note(format!("keeping the hand edit --{name} of {}", paths::KUBELET_FLAGS));
        }
    }
    let mut files = vec![
        (paths::KUBELET_CONFIG, yaml::to_string(&document)?),
        (paths::KUBELET_FLAGS, flags_file::render(&flags)?),
    ];
    if config.feature_enabled(FeatureGate::NodeLocalCriSocket) {
        let instance = json!({SOCKET_FIELD: node.cri_socket});
        files.push((paths::KUBELET_INSTANCE_CONFIG, yaml::to_string(&instance)?));
    }
    host.create_directory(paths::KUBELET, FileMode::Private)?;
    let mut has_changed = false;
    for (path, content) in files {
        has_changed |= host.write(path, content, FileMode::Public)?;
    }
    Ok(Written { has_changed, rendered: rendered.map(|(name, it)| (name.to_owned(), it)).into() })
}

/// How systemd-resolved bears on this node's `resolvConf`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Resolver {
    Running,
    /// kubeadm has stored the first node's file for the whole cluster, and this host has none.
    Missing,
    Unused,
}

impl Resolver {
    pub async fn of(host: &Host, cluster_wide: &Map<String, Value>) -> Result<Self> {
        if host.service_state("systemd-resolved").await?.is_some_and(|unit| unit.running) {
            return Ok(Self::Running);
        }
        let is_named = cluster_wide.get(RESOLVERS_FIELD).is_some_and(|it| it == UPSTREAM_RESOLVERS);
        if !is_named || host.exists(UPSTREAM_RESOLVERS) {
            return Ok(Self::Unused);
        }
        host.events().note(format!(
            "this host has no {UPSTREAM_RESOLVERS}, so its kubelet goes without the cluster's {RESOLVERS_FIELD}"
        ));
        Ok(Self::Missing)
    }
}

pub(super) fn local_document(
    cluster_wide: &Map<String, Value>,
    config: &ClusterConfiguration,
    cri_socket: &str,
    resolver: Resolver,
    patches: &Patches,
) -> Result<Value> {
    let mut document = cluster_wide.clone();
    if resolver == Resolver::Missing {
        document.shift_remove(RESOLVERS_FIELD);
    }
    let mut document = Value::from(document);
    // An empty `resolvConf` is a choice: it gives Pods no resolvers.
    if resolver == Resolver::Running && document[RESOLVERS_FIELD].is_null() {
        document[RESOLVERS_FIELD] = UPSTREAM_RESOLVERS.into();
    }
    patches.apply(Target::KubeletConfiguration, &mut document)?;
    if config.feature_enabled(FeatureGate::NodeLocalCriSocket) {
        document[SOCKET_FIELD] = cri_socket.into();
    }
    Ok(document)
}

pub(super) fn flags(
    config: &ClusterConfiguration,
    node: &NodeRegistration,
    register_taints: bool,
    hostname: &str,
) -> Vec<Arg> {
    let mut args = Vec::new();
    if !config.feature_enabled(FeatureGate::NodeLocalCriSocket) {
        args.push(Arg::new(SOCKET_FLAG, node.cri_socket.to_string()));
    }
    if config.release().pod_infra_container_image {
        args.push(Arg::new(PAUSE_FLAG, config.pause_image()));
    }
    if node.name != hostname.to_lowercase() {
        args.push(Arg::new(NAME_FLAG, &node.name));
    }
    let taints: Vec<_> = node.taints.iter().flatten().map(taint_text).collect();
    if register_taints && !taints.is_empty() {
        args.push(Arg::new("register-with-taints", taints.join(",")));
    }
    component_config::merge_args(args, &node.kubelet_extra_args, &config.kubernetes_version)
}

fn taint_text(Taint { key, value, effect, .. }: &Taint) -> String {
    match value.as_deref() {
        None | Some("") => format!("{key}:{effect}"),
        Some(value) => format!("{key}={value}:{effect}"),
    }
}

/// What an earlier run, ours or kubeadm's, knew about this node.
#[derive(Debug, Default, PartialEq)]
pub struct StoredNode {
    /// Only if it differs from the host's name.
    pub name: Option<String>,
    pub cri_socket: Option<CriSocket>,
    /// The flags that do not follow from the fields above or from the cluster's configuration.
    pub extra_args: ExtraArgs,
}

/// All empty on a node without kubelet files.
pub fn stored_node(host: &Host) -> Result<StoredNode> {
    let mut args = read_flags(host)?;
    let instance = read_document(host, paths::KUBELET_INSTANCE_CONFIG)?;
    let socket = args.get(SOCKET_FLAG).or(instance[SOCKET_FIELD].as_str());
    let cri_socket = socket.filter(|socket| !socket.is_empty()).map(str::parse).transpose();
    let cri_socket = cri_socket.with_context(|| format!("the CRI socket in {}", paths::KUBELET))?;
    let name = args.get(NAME_FLAG).map(String::from);
    let is_stock_pause = |image: &str| {
        let tag = image.rsplit_once("/pause:").map(|(_, tag)| tag);
        RELEASES.iter().any(|release| Some(release.pause_tag) == tag)
    };
    args.0.retain(|arg| match arg.name.as_str() {
        SOCKET_FLAG | NAME_FLAG => false,
        PAUSE_FLAG => !is_stock_pause(&arg.value),
        _ => true,
    });
    Ok(StoredNode { name, cri_socket, extra_args: args })
}

/// Has the kubelet go by `name` on a host that is called otherwise.
pub fn keep_name(host: &Host, name: &str) -> Result<()> {
    let mut flags = read_flags(host)?;
    if name == host.hostname().to_lowercase() || flags.get(NAME_FLAG).is_some() {
        return Ok(());
    }
    flags.0.push(Arg::new(NAME_FLAG, name));
    let text = host.read_text(paths::KUBELET_FLAGS)?.unwrap_or_default();
    host.write(paths::KUBELET_FLAGS, flags_file::replace(&text, &flags.0)?, FileMode::Public)
        .map(drop)
}

/// The file of flags with `--node-ip`. `None` if it has that flag.
pub fn with_node_ip(host: &Host, address: IpAddr) -> Result<Option<PlannedFile>> {
    let mut flags = read_flags(host)?;
    if flags.get("node-ip").is_some() {
        return Ok(None);
    }
    flags.0.push(Arg::new("node-ip", address.to_string()));
    let text = host.read_text(paths::KUBELET_FLAGS)?.unwrap_or_default();
    Ok(Some(PlannedFile::new(
        paths::KUBELET_FLAGS,
        flags_file::replace(&text, &flags.0)?,
        FileMode::Public,
    )))
}

/// The KubeletConfiguration that this node's kubelet reads. Empty if there is none.
pub fn live_document(host: &Host) -> Result<Map<String, Value>> {
    Ok(read_document(host, paths::KUBELET_CONFIG)?.as_object().cloned().unwrap_or_default())
}

/// Where this node's kubelet answers health checks; `None` if that is turned off.
pub fn health_url(host: &Host) -> Result<Option<String>> {
    let (flags, document) = (read_flags(host)?, read_document(host, paths::KUBELET_CONFIG)?);
    let port = flags.get("healthz-port").and_then(|port| port.parse().ok());
    let port = port.or(document["healthzPort"].as_u64()).unwrap_or(HEALTH_PORT);
    let port = u16::try_from(port).context("the kubelet's healthzPort is not a port")?;
    let bound = flags.get("healthz-bind-address").or(document["healthzBindAddress"].as_str());
    let address = match bound.and_then(|address| address.parse().ok()) {
        Some(IpAddr::V6(Ipv6Addr::UNSPECIFIED)) => Ipv6Addr::LOCALHOST.into(),
        Some(IpAddr::V4(Ipv4Addr::UNSPECIFIED)) | None => Ipv4Addr::LOCALHOST.into(),
        Some(address) => address,
    };
    Ok((port != 0).then(|| format!("http://{}/healthz", SocketAddr::new(address, port))))
}

pub fn read_flags(host: &Host) -> Result<ExtraArgs> {
    let args = host.read_text(paths::KUBELET_FLAGS)?.as_deref().map(flags_file::parse).transpose();
    let args = args.with_context(|| format!("cannot understand {}", paths::KUBELET_FLAGS))?;
    Ok(ExtraArgs(args.unwrap_or_default()))
}

/// Null if there is no such file.
pub(super) fn read_document(host: &Host, path: &str) -> Result<Value> {
    match host.read_text(path)? {
        Some(text) => component_config::parse(path, &text).map(Value::from),
        None => Ok(Value::Null),
    }
}
