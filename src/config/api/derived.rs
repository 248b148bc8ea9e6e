//! What follows from a ClusterConfiguration.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use ipnet::IpNet;

use super::{
    ApiEndpoint, ClusterConfiguration, DEFAULT_IMAGE_REPOSITORY, ENCRYPTION_FLAG, Networking,
};
use crate::config::release::{FeatureGate, Release};
use crate::config::{Addon, Arg, Endpoint, KeyAlgorithm};

impl Networking {
    /// The Services' ranges, the primary one first, and then the Pods'.
    pub fn ranges(&self) -> impl Iterator<Item = IpNet> {
        self.service_subnet.iter().chain(self.pod_subnet.iter().flat_map(|it| it.iter()))
    }

    /// The address of the `kubernetes` Service.
    pub fn api_server_service_ip(&self) -> IpAddr {
        self.service_ip(1)
    }

    /// The address of the cluster's DNS Service.
    pub fn dns_service_ip(&self) -> IpAddr {
        self.service_ip(10)
    }

    fn service_ip(&self, index: u8) -> IpAddr {
        match self.service_subnet.primary().network() {
            IpAddr::V4(first) => {
                Ipv4Addr::from_bits(first.to_bits().saturating_add(index.into())).into()
            }
            IpAddr::V6(first) => {
                Ipv6Addr::from_bits(first.to_bits().saturating_add(index.into())).into()
            }
        }
    }
}

impl ClusterConfiguration {
    pub const ENCRYPTION_FILE: &str = "encryption.yaml";

    /// The same settings, with nothing said about which addons are installed.
    pub fn without_addon_list(&self) -> Self {
        let mut cluster = self.clone();
        (cluster.addons, cluster.dns.disabled, cluster.proxy.disabled) = (None, false, false);
        cluster
    }

    /// What two configurations are compared by. `encryptSecrets` shows in the API server's flag.
    pub fn comparable(&self) -> Self {
        Self { encrypt_secrets: None, ..self.without_addon_list() }
    }

    /// The encryption configuration that kubestrap makes. The API server has that directory mounted.
    pub fn encryption_file(&self) -> PathBuf {
        self.certificates_dir.join(Self::ENCRYPTION_FILE)
    }

    pub fn encryption_flag(&self) -> Option<&str> {
        self.api_server.component.extra_args.get(ENCRYPTION_FLAG)
    }

    /// Whether the API server is given [`Self::encryption_file`].
    pub fn has_managed_encryption(&self) -> bool {
        self.encryption_flag().is_some_and(|it| Path::new(it) == self.encryption_file())
    }

    pub fn set_encryption_flag(&mut self, value: Option<&str>) {
        if self.encryption_flag() != value {
            let arguments = &mut self.api_server.component.extra_args.0;
            arguments.retain(|it| it.name != ENCRYPTION_FLAG);
            arguments.extend(value.map(|it| Arg::new(ENCRYPTION_FLAG, it)));
        }
    }

    pub fn use_managed_encryption(&mut self) {
        let file = self.encryption_file();
        self.set_encryption_flag(Some(&file.to_string_lossy()));
    }

    /// Whether `encryptSecrets` asks for what a cluster with `stored` lacks.
    pub fn asks_to_encrypt(&self, stored: &Self) -> bool {
        self.encrypt_secrets == Some(true)
            && self.has_managed_encryption()
            && !stored.has_managed_encryption()
    }

    pub fn release(&self) -> &'static Release {
        self.kubernetes_version.release()
    }

    pub fn feature_enabled(&self, gate: FeatureGate) -> bool {
        self.release().gate(gate).enabled(self.feature_gates.get(gate.name()).copied())
    }

    /// `encryptionAlgorithm`, unless the older `PublicKeysECDSA` gate is set: that wins in kubeadm.
    pub fn key_algorithm(&self) -> KeyAlgorithm {
        if self.feature_enabled(FeatureGate::PublicKeysEcdsa) {
            KeyAlgorithm::EcdsaP256
        } else {
            self.encryption_algorithm
        }
    }

    /// Where clients reach the cluster, always with a port: `controlPlaneEndpoint`, else this node.
    pub fn endpoint(&self, local: &ApiEndpoint) -> Endpoint {
        match &self.control_plane_endpoint {
            Some(shared) => shared.or_port(local.bind_port),
            None => local.endpoint(),
        }
    }

    /// What the addon `virtual-ip` holds, if it is listed.
    pub fn virtual_ip(&self) -> Option<SocketAddr> {
        let endpoint =
            self.control_plane_endpoint.as_ref().filter(|_| self.lists(&Addon::VirtualIp))?;
        endpoint.or_port(ApiEndpoint::default().bind_port).to_string().parse().ok()
    }

    pub fn set_endpoint(&mut self, endpoint: Option<Endpoint>, is_virtual_ip: bool) {
        self.control_plane_endpoint = endpoint;
        if let Some(addons) = &mut self.addons {
            addons.retain(|it| *it != Addon::VirtualIp);
            addons.extend(is_virtual_ip.then_some(Addon::VirtualIp));
        }
    }

    pub fn lists(&self, addon: &Addon) -> bool {
        self.addons.iter().flatten().any(|listed| listed == addon)
    }

    /// The image of `kube-apiserver`, `kube-controller-manager`, `kube-scheduler` or `kube-proxy`.
    pub fn kubernetes_image(&self, component: &str) -> String {
        format!("{}/{component}:{}", self.image_repository, self.kubernetes_version.image_tag())
    }

    pub fn pause_image(&self) -> String {
        format!("{}/pause:{}", self.image_repository, self.release().pause_tag)
    }

    pub fn etcd_tag(&self) -> &str {
        let chosen = self.etcd.local().and_then(|local| local.image_tag.as_deref());
        chosen.unwrap_or(self.kubernetes_version.etcd_tag())
    }

    pub fn etcd_image(&self) -> String {
        let chosen = self.etcd.local().and_then(|local| local.image_repository.as_ref());
        format!("{}/etcd:{}", chosen.unwrap_or(&self.image_repository), self.etcd_tag())
    }

    pub fn coredns_tag(&self) -> &str {
        self.dns.image_tag.as_deref().unwrap_or(self.kubernetes_version.coredns_tag())
    }

    pub fn coredns_image(&self) -> String {
        let repository = self.dns.image_repository.as_ref().unwrap_or(&self.image_repository);
        // Only the default registry keeps CoreDNS in a directory of its own.
        let directory = if repository == DEFAULT_IMAGE_REPOSITORY { "/coredns" } else { "" };
        format!("{repository}{directory}/coredns:{}", self.coredns_tag())
    }

    /// Every image a control-plane node needs, in kubeadm's order, with the listed addons only.
    pub fn images(&self) -> Vec<String> {
        let components = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
        let mut images = Vec::from(components.map(|name| self.kubernetes_image(name)));
        images.extend(self.lists(&Addon::KubeProxy).then(|| self.kubernetes_image("kube-proxy")));
        images.extend(self.lists(&Addon::CoreDns).then(|| self.coredns_image()));
        images.push(self.pause_image());
        images.extend(self.etcd.local().map(|_| self.etcd_image()));
        images
    }
}
