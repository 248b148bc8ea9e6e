//! kube-apiserver.

use std::net::SocketAddr;

use super::pod::Blueprint;
use super::probes::{Probes, bound_host, secure_port};
use super::{Component, NodeFacts, certificate_path, etcd, volumes};
use crate::config::{Arg, ClusterConfiguration, Etcd};

/// How other runs, kubeadm's too, learn this node's address and port.
pub const ENDPOINT_ANNOTATION: &str =
    "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint";

pub fn blueprint<'a>(config: &'a ClusterConfiguration, node: &'a NodeFacts) -> Blueprint<'a> {
    let settings = &config.api_server.component;
    let endpoint = SocketAddr::new(node.endpoint.advertise_address, node.endpoint.bind_port);
    let mut mounts = volumes::certificates(config, node);
    if let Some(external) = config.etcd.external() {
        mounts.extend(volumes::external_etcd(config, external));
    }
    // Unlike the other components, it listens on every address unless told otherwise.
    let bound = settings.extra_args.get("bind-address").and(bound_host(&settings.extra_args));
    Blueprint {
        image: config.kubernetes_image(Component::ApiServer.name()),
        default_args: default_args(config, node),
        extra_args: &settings.extra_args,
        proxy_variables: &node.proxy_variables,
        extra_envs: &settings.extra_envs,
        mounts: volumes::with_extra(mounts, &settings.extra_volumes),
        probes: Probes {
            host: bound.or(Some(endpoint.ip().to_string())),
            port: secure_port(&settings.extra_args, endpoint.port()),
            https: true,
            liveness: "/livez",
            readiness: Some("/readyz"),
            startup: "/livez",
        },
        requests: &[("cpu", "250m")],
        annotation: Some((ENDPOINT_ANNOTATION, endpoint.to_string())),
    }
}

fn default_args(config: &ClusterConfiguration, node: &NodeFacts) -> Vec<Arg> {
    let file = |flag, name| Arg::new(flag, certificate_path(config, name));
    let issuer = format!("https://kubernetes.default.svc.{}", config.networking.dns_domain);
    let mut args = vec![
        Arg::new("advertise-address", node.endpoint.advertise_address.to_string()),
        Arg::new("secure-port", node.endpoint.bind_port.to_string()),
        Arg::new("service-cluster-ip-range", config.networking.service_subnet.to_string()),
        Arg::new("allow-privileged", "true"),
        Arg::new("enable-admission-plugins", "NodeRestriction"),
        Arg::new("enable-bootstrap-token-auth", "true"),
        file("client-ca-file", "ca.crt"),
        file("tls-cert-file", "apiserver.crt"),
        file("tls-private-key-file", "apiserver.key"),
        file("kubelet-client-certificate", "apiserver-kubelet-client.crt"),
        file("kubelet-client-key", "apiserver-kubelet-client.key"),
        Arg::new("kubelet-preferred-address-types", "InternalIP,ExternalIP,Hostname"),
        Arg::new("service-account-issuer", issuer),
        file("service-account-key-file", "sa.pub"),
        file("service-account-signing-key-file", "sa.key"),
        file("proxy-client-cert-file", "front-proxy-client.crt"),
        file("proxy-client-key-file", "front-proxy-client.key"),
        file("requestheader-client-ca-file", "front-proxy-ca.crt"),
        Arg::new("requestheader-allowed-names", "front-proxy-client"),
        Arg::new("requestheader-extra-headers-prefix", "X-Remote-Extra-"),
        Arg::new("requestheader-group-headers", "X-Remote-Group"),
        Arg::new("requestheader-username-headers", "X-Remote-User"),
    ];
    // The API server refuses to start with both.
    if config.api_server.component.extra_args.get("authorization-config").is_none() {
        args.push(Arg::new("authorization-mode", "Node,RBAC"));
    }
    args.extend(storage_args(config, node));
    args
}

fn storage_args(config: &ClusterConfiguration, node: &NodeFacts) -> Vec<Arg> {
    match &config.etcd {
        Etcd::Local(local) => {
            let loopback = etcd::client_url(node.loopback());
            let servers = local.extra_args.get("advertise-client-urls").unwrap_or(&loopback);
            vec![
                Arg::new("etcd-servers", servers),
                Arg::new("etcd-cafile", certificate_path(config, "etcd/ca.crt")),
                Arg::new("etcd-certfile", certificate_path(config, "apiserver-etcd-client.crt")),
                Arg::new("etcd-keyfile", certificate_path(config, "apiserver-etcd-client.key")),
            ]
        }
        Etcd::External(external) => {
            let files = [
                ("etcd-cafile", &external.ca_file),
                ("etcd-certfile", &external.cert_file),
                ("etcd-keyfile", &external.key_file),
            ];
            let given = files.into_iter().filter_map(|(flag, path)| {
                Some(Arg::new(flag, path.as_ref()?.display().to_string()))
            });
            given.chain([Arg::new("etcd-servers", external.endpoints.join(","))]).collect()
        }
    }
}
