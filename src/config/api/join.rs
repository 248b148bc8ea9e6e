//! JoinConfiguration.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{ApiEndpoint, NodeRegistration, Patches, Timeouts, is_empty};
use crate::config::{CaPin, CertificateKey, Endpoint, Token};

/// Settings of a node that joins a cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct JoinConfiguration {
    /// Show what would be done and change nothing.
    #[serde(skip_serializing_if = "is_empty")]
    pub dry_run: bool,
    pub node_registration: NodeRegistration,
    /// Where the cluster's CA certificate is written.
    #[default("/etc/kubernetes/pki/ca.crt")]
    pub ca_cert_path: PathBuf,
    pub discovery: Discovery,
    /// Makes this node part of the control plane; `{}` is enough.
    #[serde(skip_serializing_if = "is_empty")]
    pub control_plane: Option<JoinControlPlane>,
    /// Phases to leave out.
    #[serde(skip_serializing_if = "is_empty")]
    pub skip_phases: Vec<String>,
    #[serde(skip_serializing_if = "is_empty")]
    pub patches: Patches,
    pub timeouts: Timeouts,
}

/// How the cluster is found and trusted: by `bootstrapToken` or by `file`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Discovery {
    #[serde(skip_serializing_if = "is_empty")]
    pub bootstrap_token: Option<TokenDiscovery>,
    #[serde(skip_serializing_if = "is_empty")]
    pub file: Option<FileDiscovery>,
    /// The token the kubelet asks for its certificate with. By default, the discovery token.
    #[serde(skip_serializing_if = "is_empty")]
    pub tls_bootstrap_token: Option<Token>,
}

/// Discovery through the cluster's signed `cluster-info`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TokenDiscovery {
    /// The token that `cluster-info` is signed with.
    pub token: Token,
    /// The API server to ask, as `host:port`.
    pub api_server_endpoint: Endpoint,
    /// Hashes of the CA's public key, as `sha256:<hex>`. One must match.
    #[serde(default, skip_serializing_if = "is_empty")]
    pub ca_cert_hashes: Vec<CaPin>,
    /// Go without `caCertHashes`: anyone who has the token can then pose as the cluster.
    #[serde(default, rename = "unsafeSkipCAVerification", skip_serializing_if = "is_empty")]
    pub unsafe_skip_ca_verification: bool,
}

/// Discovery through a kubeconfig.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileDiscovery {
    /// Its path or `https` URL.
    pub kube_config_path: String,
}

/// Settings of a joining control-plane node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct JoinControlPlane {
    #[serde(rename = "localAPIEndpoint")]
    pub local_api_endpoint: ApiEndpoint,
    /// The key that decrypts the uploaded certificates. Without it they must be on disk.
    #[serde(skip_serializing_if = "is_empty")]
    pub certificate_key: Option<CertificateKey>,
}
