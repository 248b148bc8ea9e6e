//! kube-controller-manager.

use super::pod::Blueprint;
use super::probes::{Probes, bound_host, secure_port};
use super::volumes::{self, Mount};
use super::{Component, NodeFacts, certificate_path};
use crate::config::{Arg, ClusterConfiguration};

const KUBECONFIG: &str = "/etc/kubernetes/controller-manager.conf";
const FLEX_VOLUMES: &str = "/usr/libexec/kubernetes/kubelet-plugins/volume/exec";

pub fn blueprint<'a>(config: &'a ClusterConfiguration, node: &'a NodeFacts) -> Blueprint<'a> {
    let settings = &config.controller_manager;
    let mut mounts = volumes::certificates(config, node);
    mounts.push(Mount::kubeconfig(KUBECONFIG));
    if config.release().flex_volumes {
        let directory = settings.extra_args.get("flex-volume-plugin-dir").unwrap_or(FLEX_VOLUMES);
        mounts.push(Mount::directory("flexvolume-dir", directory).writable());
    }
    Blueprint {
        image: config.kubernetes_image(Component::ControllerManager.name()),
        default_args: default_args(config, node),
        extra_args: &settings.extra_args,
        proxy_variables: &node.proxy_variables,
        extra_envs: &settings.extra_envs,
        mounts: volumes::with_extra(mounts, &settings.extra_volumes),
        probes: Probes {
            host: bound_host(&settings.extra_args),
            port: secure_port(&settings.extra_args, 10257),
            https: true,
            liveness: "/healthz",
            readiness: None,
            startup: "/healthz",
        },
        requests: &[("cpu", "200m")],
        annotation: None,
    }
}

fn default_args(config: &ClusterConfiguration, node: &NodeFacts) -> Vec<Arg> {
    let file = |flag, name| Arg::new(flag, certificate_path(config, name));
    let signing = |flag, name| if node.external_ca { Arg::new(flag, "") } else { file(flag, name) };
    let mut args = vec![
        Arg::new("bind-address", "127.0.0.1"),
        Arg::new("leader-elect", "true"),
        Arg::new("kubeconfig", KUBECONFIG),
        Arg::new("authentication-kubeconfig", KUBECONFIG),
        Arg::new("authorization-kubeconfig", KUBECONFIG),
        Arg::new("cluster-name", &config.cluster_name),
        Arg::new("controllers", "*,bootstrapsigner,tokencleaner"),
        Arg::new("use-service-account-credentials", "true"),
        file("client-ca-file", "ca.crt"),
        file("root-ca-file", "ca.crt"),
        file("requestheader-client-ca-file", "front-proxy-ca.crt"),
        file("service-account-private-key-file", "sa.key"),
        signing("cluster-signing-cert-file", "ca.crt"),
        signing("cluster-signing-key-file", "ca.key"),
    ];
    if let Some(pods) = &config.networking.pod_subnet {
        args.extend([
            Arg::new("allocate-node-cidrs", "true"),
            Arg::new("cluster-cidr", pods.to_string()),
            Arg::new("service-cluster-ip-range", config.networking.service_subnet.to_string()),
        ]);
    }
    args
}
