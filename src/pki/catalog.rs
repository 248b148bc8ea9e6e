//! The certificates and kubeconfigs of a control-plane node, and what each should say.

use std::path::{Path, PathBuf};

use super::profile::{Profile, Usage};
use crate::config::release::FeatureGate;
use crate::config::{ApiEndpoint, ClusterConfiguration};

const CLUSTER_ADMINS: &str = "kubeadm:cluster-admins";

/// Where a certificate and its key are kept.
pub struct PairPaths {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl PairPaths {
    fn new(directory: &Path, name: &str) -> Self {
        let stem = match name.strip_prefix("etcd-") {
            Some(name) => directory.join("etcd").join(name),
            None => directory.join(name),
        };
        Self { certificate: stem.with_extension("crt"), key: stem.with_extension("key") }
    }
}

const MASTERS: &str = "system:masters";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authority {
    Cluster,
    FrontProxy,
    Etcd,
}

impl Authority {
    pub const ALL: [Self; 3] = [Self::Cluster, Self::FrontProxy, Self::Etcd];

    /// The name of its phase.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Cluster => "ca",
            Self::FrontProxy => "front-proxy-ca",
            Self::Etcd => "etcd-ca",
        }
    }

    pub fn paths(self, directory: &Path) -> PairPaths {
        PairPaths::new(directory, self.name())
    }

    pub fn leaves(self) -> impl Iterator<Item = Leaf> {
        Leaf::ALL.into_iter().filter(move |leaf| leaf.authority() == self)
    }

    /// An external etcd brings its own certificates.
    pub fn is_used_by(self, cluster: &ClusterConfiguration) -> bool {
        self != Self::Etcd || cluster.etcd.local().is_some()
    }

    pub(super) fn profile(self) -> Profile {
        let name = if self == Self::Cluster { "kubernetes" } else { self.name() };
        Profile::new(name, &[]).named([name])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leaf {
    ApiServer,
    ApiServerKubeletClient,
    FrontProxyClient,
    EtcdServer,
    EtcdPeer,
    EtcdHealthcheckClient,
    ApiServerEtcdClient,
}

impl Leaf {
    pub fn about(self) -> &'static str {
        match self {
            Self::ApiServer => "Issue the API server's serving certificate",
            Self::ApiServerKubeletClient => {
                "Issue the API server's client certificate for kubelets"
            }
            Self::FrontProxyClient => {
                "Issue the API server's client certificate for extension API servers"
            }
            Self::EtcdServer => "Issue etcd's serving certificate",
            Self::EtcdPeer => "Issue etcd's client certificate for other members",
            Self::EtcdHealthcheckClient => "Issue the certificate for managing etcd",
            Self::ApiServerEtcdClient => "Issue the API server's client certificate for etcd",
        }
    }

    pub const ALL: [Self; 7] = [
        Self::ApiServer,
        Self::ApiServerKubeletClient,
        Self::FrontProxyClient,
        Self::EtcdServer,
        Self::EtcdPeer,
        Self::EtcdHealthcheckClient,
        Self::ApiServerEtcdClient,
    ];

    /// The name of its phase.
    pub const fn name(self) -> &'static str {
        match self {
            Self::ApiServer => "apiserver",
            Self::ApiServerKubeletClient => "apiserver-kubelet-client",
            Self::FrontProxyClient => "front-proxy-client",
            Self::EtcdServer => "etcd-server",
            Self::EtcdPeer => "etcd-peer",
            Self::EtcdHealthcheckClient => "etcd-healthcheck-client",
            Self::ApiServerEtcdClient => "apiserver-etcd-client",
        }
    }

    pub fn paths(self, directory: &Path) -> PairPaths {
        PairPaths::new(directory, self.name())
    }

    pub fn authority(self) -> Authority {
        match self {
            Self::ApiServer | Self::ApiServerKubeletClient => Authority::Cluster,
            Self::FrontProxyClient => Authority::FrontProxy,
            Self::EtcdServer
            | Self::EtcdPeer
            | Self::EtcdHealthcheckClient
            | Self::ApiServerEtcdClient => Authority::Etcd,
        }
    }

    pub fn profile(
        self,
        cluster: &ClusterConfiguration,
        node: &str,
        local: &ApiEndpoint,
    ) -> Profile {
        let etcd = cluster.etcd.local();
        let etcd_member = || {
            Profile::new(node, &[Usage::Server, Usage::Client])
                .named([node, "localhost", "127.0.0.1", "::1"])
                .named([local.advertise_address])
        };
        match self {
            Self::ApiServer => Profile::new("kube-apiserver", &[Usage::Server])
                .named([node, "kubernetes", "kubernetes.default", "kubernetes.default.svc"])
                .named([format!("kubernetes.default.svc.{}", cluster.networking.dns_domain)])
                .named([cluster.networking.api_server_service_ip(), local.advertise_address])
                .named(cluster.control_plane_endpoint.iter().map(|shared| &shared.host))
                .named(&cluster.api_server.cert_sans),
            Self::ApiServerKubeletClient => {
                let bound_by_name = cluster.kubernetes_version.kubelet_client_uses_binding();
                let group = (!bound_by_name).then_some(CLUSTER_ADMINS);
                Profile::client("kube-apiserver-kubelet-client", group)
            }
            Self::FrontProxyClient => Profile::client("front-proxy-client", None),
            Self::EtcdServer => etcd_member().named(etcd.iter().flat_map(|e| &e.server_cert_sans)),
            Self::EtcdPeer => etcd_member().named(etcd.iter().flat_map(|e| &e.peer_cert_sans)),
            Self::EtcdHealthcheckClient => Profile::client("kube-etcd-healthcheck-client", None),
            Self::ApiServerEtcdClient => Profile::client("kube-apiserver-etcd-client", None),
        }
    }

    /// `wanted` with all of `found` that serves as well: its names, and a subject that is accepted too.
    pub fn keeping(
        self,
        found: &Profile,
        wanted: Profile,
        cluster: &ClusterConfiguration,
    ) -> Profile {
        let subject_serves = match self {
            Self::ApiServerKubeletClient => {
                found.organizations.iter().any(|group| group == MASTERS)
            }
            Self::FrontProxyClient => {
                let allowed =
                    cluster.api_server.component.extra_args.get("requestheader-allowed-names");
                allowed.is_some_and(|names| names.split(',').any(|name| name == found.common_name))
            }
            _ => true,
        };
        let subject = if subject_serves { found } else { &wanted };
        Profile {
            common_name: subject.common_name.clone(),
            organizations: subject.organizations.clone(),
            alt_names: &wanted.alt_names | &found.alt_names,
            usages: wanted.usages,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KubeconfigFile {
    Admin,
    SuperAdmin,
    Kubelet,
    ControllerManager,
    Scheduler,
}

impl KubeconfigFile {
    pub const ALL: [Self; 5] =
        [Self::Admin, Self::SuperAdmin, Self::Kubelet, Self::ControllerManager, Self::Scheduler];

    /// The name of its phase.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::SuperAdmin => "super-admin",
            Self::Kubelet => "kubelet",
            Self::ControllerManager => "controller-manager",
            Self::Scheduler => "scheduler",
        }
    }

    pub fn path(self, directory: impl AsRef<Path>) -> PathBuf {
        directory.as_ref().join(self.name()).with_extension("conf")
    }

    pub fn profile(self, node: &str) -> Profile {
        match self {
            Self::Admin => Profile::client("kubernetes-admin", Some(CLUSTER_ADMINS)),
            Self::SuperAdmin => Profile::client("kubernetes-super-admin", Some(MASTERS)),
            Self::Kubelet => Profile::client(&format!("system:node:{node}"), Some("system:nodes")),
            Self::ControllerManager => Profile::client("system:kube-controller-manager", None),
            Self::Scheduler => Profile::client("system:kube-scheduler", None),
        }
    }

    /// Components talk to their own node's API server, which is never older than they are.
    pub fn server(self, cluster: &ClusterConfiguration, local: &ApiEndpoint) -> String {
        let stays_local = match self {
            Self::Admin | Self::SuperAdmin => false,
            Self::Kubelet => cluster.feature_enabled(FeatureGate::ControlPlaneKubeletLocalMode),
            Self::ControllerManager | Self::Scheduler => true,
        };
        if stays_local { local.endpoint().url() } else { cluster.endpoint(local).url() }
    }
}
