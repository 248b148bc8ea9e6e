//! What the cluster keeps about its kubelets.

use std::path::Path;

use anyhow::Result;
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use serde_json::{Map, Value, json};

use crate::cluster::{Cluster, SYSTEM, meta, rbac};
use crate::component_config;
use crate::config::{ClusterConfiguration, InitConfig, Kind, NodeRegistration, yaml};
use crate::error::{Code, Failure};
use crate::host::paths;
use crate::release::FeatureGate;
use crate::wait::{Seen, Wait};

pub const ORIGIN: &str = "ConfigMap kube-system/kubelet-config";
const CONFIG_MAP: &str = "kubelet-config";
const KEY: &str = "kubelet";
pub(super) const CRI_SOCKET_ANNOTATION: &str = "kubeadm.alpha.kubernetes.io/cri-socket";
pub(super) const HEALTH_PORT: u64 = 10248;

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
        "rotateCertificates": true,
        "staticPodPath": paths::MANIFESTS,
    });
    let mut document = config.kubelet.clone();
    component_config::fill(&mut document, defaults);
    document
}

/// Where this configuration has the kubelet look for the cluster's CA.
pub fn client_ca_file(document: &Map<String, Value>) -> &Path {
    let named = document.get("authentication").and_then(|it| it["x509"]["clientCAFile"].as_str());
    Path::new(named.filter(|path| !path.is_empty()).unwrap_or(paths::CLUSTER_CA))
}

/// Stores the document where joining nodes can read it.
pub async fn upload(cluster: &Cluster, document: &Map<String, Value>) -> Result<()> {
    let config_map = ConfigMap {
        metadata: meta(SYSTEM, CONFIG_MAP),
        data: Some([(KEY.to_owned(), yaml::to_string(document)?)].into()),
        ..Default::default()
    };
    cluster.ensure(&config_map).await?;
    let readers = vec![rbac::group(rbac::NODES_GROUP), rbac::group(rbac::NODE_TOKEN_GROUP)];
    let (role, binding) =
        rbac::reader(SYSTEM, "kubeadm:kubelet-config", "configmaps", CONFIG_MAP, readers);
    cluster.ensure(&role).await?;
    cluster.ensure(&binding).await.map(drop)
}

pub async fn stored_text(cluster: &Cluster) -> Result<Option<String>> {
    let config_map = cluster.get::<ConfigMap>(SYSTEM, CONFIG_MAP).await?;
    Ok(config_map.and_then(|found| component_config::entry(&found, KEY).map(String::from)))
}

pub async fn download(cluster: &Cluster) -> Result<Map<String, Value>> {
    let text = stored_text(cluster).await?.ok_or_else(|| {
        Failure::new(Code::Failed, format!("{ORIGIN} is missing, or has no key `{KEY}`"))
            .next_step("run `kubestrap init phase upload-config kubelet` on a control-plane node")
    })?;
    component_config::parse(ORIGIN, &text)
}

/// Annotates the Node, once it has registered, on the minors where kubeadm looks for the socket there.
pub async fn record_cri_socket(
    cluster: &Cluster,
    config: &ClusterConfiguration,
    node: &NodeRegistration,
) -> Result<()> {
    if config.feature_enabled(FeatureGate::NodeLocalCriSocket) {
        return Ok(());
    }
    let (name, socket) = (&node.name, node.cri_socket.to_string());
    if cluster.is_dry_run() {
        let annotation = format!("{CRI_SOCKET_ANNOTATION}={socket}");
        cluster.events().step(format!("would annotate Node {name} with {annotation}"));
        return Ok(());
    }
    let annotate = |node: &mut Node| {
        let annotations = node.metadata.annotations.get_or_insert_default();
        annotations.insert(CRI_SOCKET_ANNOTATION.to_owned(), socket.clone());
        Ok(())
    };
    Wait::new(cluster.events(), format!("Node {name} to register"), cluster.timeout())
        .next_step("see why the kubelet does not register: journalctl -u kubelet")
        .until(async || match cluster.modify("", name, annotate).await? {
            Some(_) => Ok(Seen::Ready(())),
            None => Ok(Seen::pending("there is no such Node")),
        })
        .await
}
