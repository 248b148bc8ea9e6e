//! The etcd member on a control-plane node.

use std::net::{IpAddr, SocketAddr};

use serde_json::Value;
use url::Url;

use super::etcd_flags::is_other_spelling;
use super::pod::Blueprint;
use super::probes::Probes;
use super::volumes::Mount;
use super::{Component, NodeFacts, certificate_path, host_path};
use crate::config::release::{Minor, Version};
use crate::config::{Arg, ClusterConfiguration, LocalEtcd};

const CLIENT_PORT: u16 = 2379;
const PEER_PORT: u16 = 2380;
const METRICS_PORT: u16 = 2381;
const DATA_VOLUME: &str = "etcd-data";
/// How joining and upgrading nodes, kubeadm's too, find the members.
pub const CLIENT_URLS_ANNOTATION: &str = "kubeadm.kubernetes.io/etcd.advertise-client-urls";

pub fn client_url(address: IpAddr) -> String {
    format!("https://{}", SocketAddr::new(address, CLIENT_PORT))
}

pub fn peer_url(address: IpAddr) -> String {
    format!("https://{}", SocketAddr::new(address, PEER_PORT))
}

pub fn blueprint<'a>(
    config: &ClusterConfiguration,
    local: &'a LocalEtcd,
    node: &NodeFacts,
) -> Blueprint<'a> {
    Blueprint {
        image: config.etcd_image(),
        default_args: default_args(config, local, node),
        extra_args: &local.extra_args,
        // Members reach each other directly.
        proxy_variables: &[],
        extra_envs: &local.extra_envs,
        mounts: vec![
            Mount::directory(DATA_VOLUME, &local.data_dir).writable(),
            Mount::directory("etcd-certs", certificate_path(config, "etcd")).writable(),
        ],
        probes: probes(local, node),
        requests: &[("cpu", "100m"), ("memory", "100Mi")],
        annotation: Some((CLIENT_URLS_ANNOTATION, client_url(node.endpoint.advertise_address))),
    }
}

/// Where on the host the member keeps its data, if this is etcd's manifest.
pub fn data_directory(manifest: &Value) -> Option<&str> {
    let is_etcd = manifest["metadata"]["name"] == Component::Etcd.name();
    host_path(manifest, DATA_VOLUME).filter(|_| is_etcd)?.to_str()
}

fn default_args(config: &ClusterConfiguration, local: &LocalEtcd, node: &NodeFacts) -> Vec<Arg> {
    let file = |flag, name| Arg::new(flag, certificate_path(config, name));
    let address = node.endpoint.advertise_address;
    let (client, loopback) = (client_url(address), client_url(node.loopback()));
    let peer = peer_url(address);
    let metrics = format!("http://{}", SocketAddr::new(node.loopback(), METRICS_PORT));
    let mut args = vec![
        Arg::new("name", &node.name),
        Arg::new("data-dir", local.data_dir.display().to_string()),
        Arg::new("snapshot-count", "10000"),
        Arg::new("listen-client-urls", format!("{loopback},{client}")),
        Arg::new("advertise-client-urls", client),
        Arg::new("listen-peer-urls", &peer),
        Arg::new("initial-advertise-peer-urls", &peer),
        Arg::new("listen-metrics-urls", metrics),
        Arg::new("client-cert-auth", "true"),
        file("cert-file", "etcd/server.crt"),
        file("key-file", "etcd/server.key"),
        file("trusted-ca-file", "etcd/ca.crt"),
        Arg::new("peer-client-cert-auth", "true"),
        file("peer-cert-file", "etcd/peer.crt"),
        file("peer-key-file", "etcd/peer.key"),
        file("peer-trusted-ca-file", "etcd/ca.crt"),
    ];
    let is_respelt =
        |default: &Arg| local.extra_args.iter().any(|it| is_other_spelling(it, default));
    args.extend(version_args(config).into_iter().filter(|default| !is_respelt(default)));
    match &node.etcd_members {
        None => args.push(Arg::new("initial-cluster", format!("{}={peer}", node.name))),
        Some(members) => {
            let members: Vec<_> =
                members.iter().map(|(name, url)| format!("{name}={url}")).collect();
            args.push(Arg::new("initial-cluster", members.join(",")));
            args.push(Arg::new("initial-cluster-state", "existing"));
        }
    }
    args
}

/// etcd 3.6 renamed two flags. A tag that is no version is taken for the release's own etcd,
/// except that the old names are kept while 3.6, which accepts both, is that etcd.
fn version_args(config: &ClusterConfiguration) -> [Arg; 2] {
    let minor_of = |tag| Version::at_start_of(tag).map(|version| version.minor());
    let renamed = match minor_of(config.etcd_tag()) {
        Some(minor) => minor >= Minor::new(3, 6),
        None => minor_of(config.kubernetes_version.etcd_tag()) > Some(Minor::new(3, 6)),
    };
    if renamed {
        [
            Arg::new("feature-gates", "InitialCorruptCheck=true"),
            Arg::new("watch-progress-notify-interval", "5s"),
        ]
    } else {
        [
            Arg::new("experimental-initial-corrupt-check", "true"),
            Arg::new("experimental-watch-progress-notify-interval", "5s"),
        ]
    }
}

fn probes(local: &LocalEtcd, node: &NodeFacts) -> Probes {
    let first = local.extra_args.get("listen-metrics-urls").and_then(|urls| urls.split(',').next());
    let url = first.and_then(|url| Url::parse(url).ok());
    let host = url.as_ref().and_then(Url::host_str).map(|host| host.trim_matches(['[', ']']));
    Probes {
        host: Some(host.map_or_else(|| node.loopback().to_string(), String::from)),
        port: url.as_ref().and_then(Url::port_or_known_default).unwrap_or(METRICS_PORT),
        https: url.as_ref().is_some_and(|url| url.scheme() == "https"),
        liveness: "/livez",
        readiness: Some("/readyz"),
        startup: "/readyz",
    }
}
