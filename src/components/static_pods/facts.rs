//! What a manifest depends on besides the configuration.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::config::{ApiEndpoint, ClusterConfiguration, Duration, Timeouts};
use crate::io::host::Host;
use crate::io::kube::proxy_environment;

/// Where the links in /etc/ssl/certs lead, depending on the distribution.
pub const OPTIONAL_CA_DIRECTORIES: [&str; 5] = [
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/usr/share/ca-certificates",
    "/usr/local/share/ca-certificates",
    "/etc/ca-certificates",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeFacts {
    pub name: String,
    pub endpoint: ApiEndpoint,
    /// When joining an existing etcd: each member's name and peer URL, this one's included.
    pub etcd_members: Option<Vec<(String, String)>>,
    /// The cluster's CA has no key here, so the controller manager cannot sign.
    pub external_ca: bool,
    /// The directories of system CAs that this host has, beyond `/etc/ssl/certs`.
    pub ca_directories: Vec<String>,
    pub proxy_variables: Vec<(String, String)>,
    /// How long the kubelet lets a component take to start, if not the usual time.
    pub time_to_start: Option<Duration>,
}

impl NodeFacts {
    pub fn observe(
        host: &Host,
        config: &ClusterConfiguration,
        name: &str,
        endpoint: &ApiEndpoint,
    ) -> Self {
        let has = |file| host.exists(config.certificates_dir.join(file));
        let ca_directories =
            OPTIONAL_CA_DIRECTORIES.into_iter().filter(|directory| host.is_directory(directory));
        Self {
            name: name.to_owned(),
            endpoint: endpoint.clone(),
            etcd_members: None,
            external_ca: has("ca.crt") && !has("ca.key"),
            ca_directories: ca_directories.map(String::from).collect(),
            proxy_variables: proxy_environment(),
            time_to_start: None,
        }
    }

    /// The kubelet must not kill a component that the command is still waiting for.
    pub fn with_timeouts(self, timeouts: &Timeouts) -> Self {
        Self { time_to_start: Some(timeouts.control_plane_component_health_check), ..self }
    }

    /// The loopback address of the family this node advertises.
    pub(super) fn loopback(&self) -> IpAddr {
        match self.endpoint.advertise_address {
            IpAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        }
    }
}
