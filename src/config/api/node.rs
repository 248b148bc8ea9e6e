//! Settings of one node, shared by several documents.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use k8s_openapi::api::core::v1::Taint;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{is_empty, kubernetes_types};
use crate::config::{CriSocket, Duration, Endpoint, ExtraArgs, PullPolicy};

/// Where this node's API server listens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct ApiEndpoint {
    /// The address other nodes reach it at. By default, that of the default route's interface.
    #[default(Ipv4Addr::UNSPECIFIED.into())]
    pub advertise_address: IpAddr,
    /// Its port.
    #[schemars(range(min = 1))]
    #[default(Endpoint::DEFAULT_PORT)]
    pub bind_port: u16,
}

impl ApiEndpoint {
    pub fn endpoint(&self) -> Endpoint {
        Endpoint::new(self.advertise_address, self.bind_port)
    }
}

/// How this host becomes a Node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeRegistration {
    /// The Node's name. By default, the host's name in lower case.
    #[serde(skip_serializing_if = "is_empty")]
    pub name: String,
    /// The container runtime's socket. By default, the one found on the host.
    pub cri_socket: CriSocket,
    /// The Node's taints. Left out, a control-plane node gets the usual one; `[]` means none.
    #[schemars(schema_with = "kubernetes_types::taints")]
    pub taints: Option<Vec<Taint>>,
    /// Flags for this node's kubelet.
    #[serde(skip_serializing_if = "is_empty")]
    pub kubelet_extra_args: ExtraArgs,
    /// Preflight checks whose failure only warns, or `all`.
    #[serde(skip_serializing_if = "is_empty")]
    pub ignore_preflight_errors: Vec<String>,
    /// Whether images are pulled before they are needed.
    pub image_pull_policy: PullPolicy,
    /// Pull one image at a time.
    #[default(true)]
    pub image_pull_serial: bool,
}

/// Changes to the generated manifests and kubelet configuration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Patches {
    /// A directory of files named `target[suffix][+type].yaml` or `.json`.
    #[serde(skip_serializing_if = "is_empty")]
    pub directory: Option<PathBuf>,
}

/// How long each wait may last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct Timeouts {
    /// For a control-plane component to become healthy.
    #[default(Duration::from_mins(4))]
    pub control_plane_component_health_check: Duration,
    /// For the kubelet to become healthy.
    #[default(Duration::from_mins(4))]
    pub kubelet_health_check: Duration,
    /// For one Kubernetes API request, retries included.
    #[serde(rename = "kubernetesAPICall")]
    #[default(Duration::from_mins(1))]
    pub kubernetes_api_call: Duration,
    /// For one etcd request, retries included.
    #[serde(rename = "etcdAPICall")]
    #[default(Duration::from_mins(2))]
    pub etcd_api_call: Duration,
    /// For a joining kubelet to get its certificate.
    #[default(Duration::from_mins(5))]
    pub tls_bootstrap: Duration,
    /// For a joining node to find and verify the cluster.
    #[default(Duration::from_mins(5))]
    pub discovery: Duration,
    /// For an upgraded component to come back.
    #[default(Duration::from_mins(5))]
    pub upgrade_manifests: Duration,
}
