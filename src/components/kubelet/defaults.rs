//! The KubeletConfiguration that all of a cluster's nodes start from.

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::components::component_config;
use crate::config::{InitConfig, Kind};
use crate::io::host::paths;

/// Always on, as with kubeadm, unless a node's patch turns it off.
pub const ROTATION: &str = "rotateCertificates";
pub(super) const HEALTH_PORT: u64 = 10248;
pub(super) const SOCKET_FIELD: &str = "containerRuntimeEndpoint";

/// The user's KubeletConfiguration, whole, over the defaults that a cluster needs.
pub fn cluster_configuration(config: &InitConfig) -> Map<String, Value> {
    let networking = &config.cluster.networking;
    let client_ca = config.cluster.certificates_dir.join("ca.crt").display().to_string();
    let defaults = json!({
        "apiVersion": Kind::Kubelet.api_version(),
        "kind": Kind::Kubelet.name(),
        "authentication": {
            "anonymous": {"enabled": false},
            "webhook": {"enabled": true},
            "x509": {"clientCAFile": client_ca},
        },
        "authorization": {"mode": "Webhook"},
        "cgroupDriver": "systemd",
        "clusterDNS": [networking.dns_service_ip()],
        "clusterDomain": networking.dns_domain,
        "healthzBindAddress": "127.0.0.1",
        "healthzPort": HEALTH_PORT,
        "staticPodPath": paths::MANIFESTS,
    });
    let mut document = config.kubelet.clone();
    component_config::fill(&mut document, defaults);
    component_config::fill(&mut document, component_config::fillers(Kind::Kubelet));
    document.insert(ROTATION.to_owned(), true.into());
    document
}

/// Where this configuration has the kubelet look for the cluster's CA.
pub fn client_ca_file(document: &Map<String, Value>) -> &Path {
    let named = document.get("authentication").and_then(|it| it["x509"]["clientCAFile"].as_str());
    Path::new(named.filter(|path| !path.is_empty()).unwrap_or(paths::CLUSTER_CA))
}
