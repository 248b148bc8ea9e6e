//! What kind of host to boot.

/// The Kubernetes releases that every host has the programs and images of.
#[derive(Clone, Copy, Debug)]
pub enum Kubernetes {
    V1_32,
    V1_33,
    V1_34,
}

impl Kubernetes {
    pub fn version(self) -> &'static str {
        match self {
            Self::V1_32 => "v1.32.3",
            Self::V1_33 => "v1.33.4",
            Self::V1_34 => "v1.34.3",
        }
    }

    /// The path of this release's program on any host.
    pub fn program(self, name: &str) -> String {
        format!("/opt/kubernetes/{}/{name}", self.minor())
    }

    pub(super) fn minor(self) -> &'static str {
        match self {
            Self::V1_32 => "1.32",
            Self::V1_33 => "1.33",
            Self::V1_34 => "1.34",
        }
    }
}

/// The address families of a host and of its Pods.
#[derive(Clone, Copy, Debug)]
pub enum Network {
    Ipv4,
    Ipv6,
    Dual,
}

impl Network {
    /// Covers the Pod ranges that the lab gives its hosts.
    pub fn pod_subnet(self) -> &'static str {
        match self {
            Self::Ipv4 => "10.244.0.0/16",
            Self::Ipv6 => "fd00:10:244::/56",
            Self::Dual => "10.244.0.0/16,fd00:10:244::/56",
        }
    }

    pub fn service_subnet(self) -> &'static str {
        match self {
            Self::Ipv4 => "10.96.0.0/12",
            Self::Ipv6 => "fd00:10:96::/112",
            Self::Dual => "10.96.0.0/12,fd00:10:96::/112",
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Ipv4 => "ipv4",
            Self::Ipv6 => "ipv6",
            Self::Dual => "dual",
        }
    }
}

/// By default a host has Kubernetes 1.34, IPv4 only, and a working Pod network.
#[derive(Clone, Debug)]
pub struct HostSpec {
    pub(super) name: String,
    pub(super) number: u8,
    pub(super) kubernetes: Kubernetes,
    pub(super) network: Network,
    options: Vec<&'static str>,
}

impl HostSpec {
    /// `number`, from 10 to 99, ends the host's addresses: 192.0.2.N and 2001:db8::N.
    pub fn new(name: &str, number: u8) -> Self {
        Self {
            name: name.to_owned(),
            number,
            kubernetes: Kubernetes::V1_34,
            network: Network::Ipv4,
            options: Vec::new(),
        }
    }

    pub fn kubernetes(self, kubernetes: Kubernetes) -> Self {
        Self { kubernetes, ..self }
    }

    pub fn network(self, network: Network) -> Self {
        Self { network, ..self }
    }

    pub fn without_cni(self) -> Self {
        self.option("--no-cni")
    }

    pub fn without_images(self) -> Self {
        self.option("--no-images")
    }

    pub fn containerd_2(self) -> Self {
        self.option("--containerd=2")
    }

    fn option(mut self, option: &'static str) -> Self {
        self.options.push(option);
        self
    }

    pub(super) fn arguments(&self) -> Vec<String> {
        let mut arguments = vec![
            self.name.clone(),
            self.number.to_string(),
            format!("--kubernetes={}", self.kubernetes.minor()),
            format!("--network={}", self.network.name()),
        ];
        arguments.extend(self.options.iter().map(ToString::to_string));
        arguments
    }
}
