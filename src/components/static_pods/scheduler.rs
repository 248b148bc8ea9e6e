//! kube-scheduler.

use super::pod::Blueprint;
use super::probes::{Probes, bound_host, secure_port};
use super::volumes::{self, Mount};
use super::{Component, NodeFacts};
use crate::config::{Arg, ClusterConfiguration};

const KUBECONFIG: &str = "/etc/kubernetes/scheduler.conf";

pub fn blueprint<'a>(config: &'a ClusterConfiguration, node: &'a NodeFacts) -> Blueprint<'a> {
    let settings = &config.scheduler;
    Blueprint {
        image: config.kubernetes_image(Component::Scheduler.name()),
        default_args: vec![
            Arg::new("bind-address", "127.0.0.1"),
            Arg::new("leader-elect", "true"),
            Arg::new("kubeconfig", KUBECONFIG),
            Arg::new("authentication-kubeconfig", KUBECONFIG),
            Arg::new("authorization-kubeconfig", KUBECONFIG),
        ],
        extra_args: &settings.extra_args,
        proxy_variables: &node.proxy_variables,
        extra_envs: &settings.extra_envs,
        mounts: volumes::with_extra(vec![Mount::kubeconfig(KUBECONFIG)], &settings.extra_volumes),
        probes: Probes {
            host: bound_host(&settings.extra_args),
            port: secure_port(&settings.extra_args, 10259),
            https: true,
            liveness: "/livez",
            readiness: Some("/readyz"),
            startup: "/livez",
        },
        requests: &[("cpu", "100m")],
        annotation: None,
    }
}
