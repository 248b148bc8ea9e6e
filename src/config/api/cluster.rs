//! ClusterConfiguration.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use ipnet::IpNet;
use k8s_openapi::api::core::v1::EnvVar;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{UnknownField, is_empty, kubernetes_types};
use crate::config::release::{Release, Version};
use crate::config::{
    Addon, Duration, Endpoint, ExtraArgs, KeyAlgorithm, Recipient, Subnets, VersionRequest,
};

pub const DEFAULT_CERTIFICATES_DIR: &str = "/etc/kubernetes/pki";
pub const ENCRYPTION_FLAG: &str = "encryption-provider-config";
pub const DEFAULT_IMAGE_REPOSITORY: &str = "registry.k8s.io";

/// Settings shared by every node, stored in the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterConfiguration {
    /// The addons to install: `coredns`, `kube-proxy`, `virtual-ip`, or a `name` with `manifests` or `chart`. None by default.
    #[serde(skip_serializing_if = "is_empty")]
    pub addons: Option<Vec<Addon>>,
    #[default(Etcd::Local(LocalEtcd::default()))]
    pub etcd: Etcd,
    pub networking: Networking,
    /// The control plane's version. By default, that of the installed kubelet.
    #[schemars(with = "VersionRequest")]
    #[default(Release::newest().default_version())]
    pub kubernetes_version: Version,
    /// The address shared by all API servers, as `host[:port]`. Needed to add control-plane nodes.
    #[serde(skip_serializing_if = "is_empty")]
    pub control_plane_endpoint: Option<Endpoint>,
    pub api_server: ApiServer,
    pub controller_manager: ControlPlaneComponent,
    pub scheduler: ControlPlaneComponent,
    pub dns: Dns,
    pub proxy: Proxy,
    /// The directory of certificates and keys.
    #[default(DEFAULT_CERTIFICATES_DIR.into())]
    pub certificates_dir: PathBuf,
    /// The registry, and path within it, that images come from.
    #[default(DEFAULT_IMAGE_REPOSITORY.to_owned())]
    pub image_repository: String,
    /// kubeadm's own feature gates. Those of a component go in its `extraArgs`.
    #[serde(skip_serializing_if = "is_empty")]
    pub feature_gates: BTreeMap<String, bool>,
    /// The cluster's name in kubeconfigs.
    #[default("kubernetes")]
    pub cluster_name: String,
    /// The kind of key to generate.
    pub encryption_algorithm: KeyAlgorithm,
    /// How long a certificate is valid.
    #[default(Duration::from_hours(365 * 24))]
    pub certificate_validity_period: Duration,
    /// How long a CA is valid.
    #[default(Duration::from_hours(10 * 365 * 24))]
    pub ca_certificate_validity_period: Duration,
    /// Encrypt Secrets in etcd, with a key that kubestrap makes. Left out, a running cluster stays as it is.
    #[serde(skip_serializing_if = "is_empty")]
    pub encrypt_secrets: Option<bool>,
    /// Have each control-plane node take snapshots on a schedule.
    #[serde(skip_serializing_if = "is_empty")]
    pub snapshots: Option<Snapshots>,
    /// What the stored document held beyond the above, kept so that it can be written back.
    #[serde(skip)]
    pub unknown_fields: Vec<UnknownField>,
}

/// Scheduled snapshots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct Snapshots {
    /// When to take one, as systemd's `OnCalendar` has it, such as `hourly` or `*-*-* 02:30`.
    #[default("daily")]
    pub schedule: String,
    /// Where they are written. It is created if need be.
    #[default("/var/backups/kubestrap".into())]
    pub directory: PathBuf,
    /// How many each node keeps, at least one.
    #[default(7)]
    pub keep: u32,
    /// The age public keys to encrypt them to. Without any, they are not encrypted.
    #[serde(skip_serializing_if = "is_empty")]
    pub recipients: Vec<Recipient>,
}

/// The cluster's address ranges and DNS domain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct Networking {
    /// The range of Service addresses; for dual stack, two separated by a comma.
    #[default(IpNet::new_assert(Ipv4Addr::new(10, 96, 0, 0).into(), 12).into())]
    pub service_subnet: Subnets,
    /// The range of Pod addresses. When given, each Node is allotted a part of it.
    #[serde(skip_serializing_if = "is_empty")]
    pub pod_subnet: Option<Subnets>,
    /// The domain of Service names.
    #[default("cluster.local")]
    pub dns_domain: String,
}

/// Additions to a control-plane component's static Pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ControlPlaneComponent {
    /// Flags to add, or to replace the default of the same name.
    #[serde(skip_serializing_if = "is_empty")]
    pub extra_args: ExtraArgs,
    /// Host paths to mount.
    #[serde(skip_serializing_if = "is_empty")]
    pub extra_volumes: Vec<HostPathMount>,
    /// Environment variables to set.
    #[schemars(schema_with = "kubernetes_types::env_vars")]
    #[serde(skip_serializing_if = "is_empty")]
    pub extra_envs: Vec<EnvVar>,
}

/// Settings of the API server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ApiServer {
    #[serde(flatten)]
    pub component: ControlPlaneComponent,
    /// Further names and addresses for its serving certificate.
    #[serde(rename = "certSANs", skip_serializing_if = "is_empty")]
    pub cert_sans: Vec<String>,
}

/// A path of the host mounted into a static Pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostPathMount {
    /// The volume's name. That of a default volume replaces it.
    pub name: String,
    /// The path on the host.
    pub host_path: String,
    /// The path in the container.
    pub mount_path: String,
    /// Mount it read-only.
    #[serde(default, skip_serializing_if = "is_empty")]
    pub read_only: bool,
    /// What the kubelet expects, or creates, at the path.
    #[schemars(extend("enum" = ["DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice"]))]
    #[serde(default, skip_serializing_if = "is_empty")]
    pub path_type: Option<String>,
}

/// Settings of the `coredns` addon.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Dns {
    /// Where its image comes from, if not from the cluster's `imageRepository`.
    #[serde(skip_serializing_if = "is_empty")]
    pub image_repository: Option<String>,
    /// Its image's tag, if not the one that goes with the Kubernetes version.
    #[serde(skip_serializing_if = "is_empty")]
    pub image_tag: Option<String>,
    /// kubeadm's way to leave CoreDNS out. Here, not listing it in `addons` is enough.
    #[serde(skip_serializing_if = "is_empty")]
    pub disabled: bool,
}

/// Settings of the `kube-proxy` addon; the rest are in KubeProxyConfiguration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Proxy {
    /// kubeadm's way to leave kube-proxy out. Here, not listing it in `addons` is enough.
    #[serde(skip_serializing_if = "is_empty")]
    pub disabled: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Etcd {
    Local(LocalEtcd),
    External(ExternalEtcd),
}

impl Etcd {
    pub fn local(&self) -> Option<&LocalEtcd> {
        match self {
            Self::Local(local) => Some(local),
            Self::External(_) => None,
        }
    }

    pub fn external(&self) -> Option<&ExternalEtcd> {
        match self {
            Self::Local(_) => None,
            Self::External(external) => Some(external),
        }
    }
}

impl JsonSchema for Etcd {
    fn schema_name() -> Cow<'static, str> {
        "Etcd".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "Where the cluster's state is kept: `local` (the default) or `external`.",
            "type": "object",
            "maxProperties": 1,
            "properties": {
                "local": generator.subschema_for::<LocalEtcd>(),
                "external": generator.subschema_for::<ExternalEtcd>()
            }
        })
    }
}

/// An etcd member on each control-plane node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct LocalEtcd {
    /// Where its image comes from, if not from the cluster's `imageRepository`.
    #[serde(skip_serializing_if = "is_empty")]
    pub image_repository: Option<String>,
    /// Its image's tag, if not the one that goes with the Kubernetes version.
    #[serde(skip_serializing_if = "is_empty")]
    pub image_tag: Option<String>,
    /// The directory of its data.
    #[default("/var/lib/etcd")]
    pub data_dir: PathBuf,
    /// Flags to add, or to replace the default of the same name.
    #[serde(skip_serializing_if = "is_empty")]
    pub extra_args: ExtraArgs,
    /// Environment variables to set.
    #[schemars(schema_with = "kubernetes_types::env_vars")]
    #[serde(skip_serializing_if = "is_empty")]
    pub extra_envs: Vec<EnvVar>,
    /// Further names and addresses for its serving certificate.
    #[serde(rename = "serverCertSANs", skip_serializing_if = "is_empty")]
    pub server_cert_sans: Vec<String>,
    /// Further names and addresses for its peer certificate.
    #[serde(rename = "peerCertSANs", skip_serializing_if = "is_empty")]
    pub peer_cert_sans: Vec<String>,
}

/// An etcd cluster that is run separately.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExternalEtcd {
    /// The client URLs of its members.
    pub endpoints: Vec<String>,
    /// URLs for health and version requests, if etcd serves those apart from gRPC.
    #[serde(default, skip_serializing_if = "is_empty")]
    pub http_endpoints: Vec<String>,
    /// The CA that signed its serving certificates.
    #[serde(default, skip_serializing_if = "is_empty")]
    pub ca_file: Option<PathBuf>,
    /// The API server's client certificate.
    #[serde(default, skip_serializing_if = "is_empty")]
    pub cert_file: Option<PathBuf>,
    /// That certificate's key.
    #[serde(default, skip_serializing_if = "is_empty")]
    pub key_file: Option<PathBuf>,
}
