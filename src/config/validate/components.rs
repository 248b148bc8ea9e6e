//! The kubelet's and kube-proxy's documents against ClusterConfiguration.

use serde_json::{Map, Value};

use super::Checks;
use crate::config::{Addon, ClusterConfiguration};

pub fn kubelet(
    fields: &Map<String, Value>,
    cluster: &ClusterConfiguration,
    checks: &mut Checks<'_>,
) {
    if fields.get("rotateCertificates").is_some_and(|it| it == false) {
        checks.warn(
            "rotateCertificates",
            "is turned on, since the kubelets' certificates would expire; only a `kubeletconfiguration` patch turns it off",
        );
    }
    // With a DNS server of the operator's own, any address and domain may be right.
    if !cluster.lists(&Addon::CoreDns) {
        return;
    }
    let domain = &cluster.networking.dns_domain;
    let own_domain = fields.get("clusterDomain").and_then(Value::as_str);
    if own_domain.is_some_and(|own| !own.is_empty() && own != domain) {
        checks.warn(
            "clusterDomain",
            format!("differs from `networking.dnsDomain`, {domain}, which CoreDNS serves"),
        );
    }
    let service = cluster.networking.dns_service_ip();
    let is_service =
        |server: &Value| server.as_str().is_some_and(|text| text.parse() == Ok(service));
    let servers = fields.get("clusterDNS").and_then(Value::as_array);
    if servers.is_some_and(|servers| !servers.is_empty() && !servers.iter().any(is_service)) {
        checks.warn("clusterDNS", format!("does not include {service}, the address of CoreDNS"));
    }
}

pub fn kube_proxy(cluster: &ClusterConfiguration, checks: &mut Checks<'_>) {
    if !cluster.lists(&Addon::KubeProxy) {
        checks.warn(
            "",
            "`kube-proxy` is not in `addons`; this KubeProxyConfiguration is stored for when it is",
        );
    }
}
