//! The cluster's file, and what each host is given of it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::{Value, json};

use crate::cluster::nodes::{self, Marks};
use crate::cluster::operation::Request;
use crate::components::patches::Patches;
use crate::config::release::Version;
use crate::config::{
    Addon, Arg, CaPin, CertificateKey, ClusterConfiguration, Document, Duration, Endpoint,
    ImageName, InitConfig, Inventory, InventoryHost, Kind, Sources, Token, yaml,
};
use crate::io::host::Host;
use crate::node::bundle::Contents;
use crate::report::error::{Code, Failure};

/// Where hosts get the files that the configuration names. Each run has a directory of its own there.
const REMOTE_DIRECTORY: &str = "/run/kubestrap-apply";
pub const PATCHES: &str = "patches";
const UNUSED_TOKEN_LIFE: Duration = Duration::from_mins(10);
/// What differs from host to host, or makes no sense for many.
const NOT_FOR_MANY: [(&str, &str); 5] = [
    ("nodeRegistration.name", "give `name` in the Inventory"),
    ("nodeRegistration.taints", "give `taints` in the Inventory"),
    ("localAPIEndpoint.advertiseAddress", "give `nodeIP` in the Inventory"),
    ("dryRun", "pass --dry-run"),
    ("skipPhases", "apply runs whole commands"),
];

#[derive(Clone, Default)]
pub struct ClusterFile {
    pub inventory: Inventory,
    /// Its patches' directory is the one on the hosts.
    pub config: InitConfig,
    pub loaded_patches: Patches,
    /// Otherwise each host finds its own.
    has_cri_socket: bool,
    pub remote_directory: PathBuf,
    /// The patches, by their path in `remote_directory`.
    pub uploads: BTreeMap<PathBuf, Vec<u8>>,
    /// With `--bundle`.
    pub bundled: Option<Bundled>,
}

#[derive(Clone, Default)]
pub struct Bundled {
    pub contents: Contents,
    /// Those that the file's custom addons need.
    pub addon_images: Vec<ImageName>,
}

/// How one host is known in the cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub name: String,
    pub address: IpAddr,
    pub of_other_family: Vec<IpAddr>,
}

pub struct JoinCredentials {
    pub endpoint: Endpoint,
    pub token: Token,
    pub pins: Vec<CaPin>,
}

impl ClusterFile {
    pub fn load(host: &Host, mut sources: Sources) -> Result<Self> {
        if !sources.has(Kind::Inventory)
            || sources.get(Kind::Cluster, "kubernetesVersion").is_none()
        {
            // A file that cannot be read seems to lack everything.
            sources.validate_all()?;
            let message =
                "the file needs an Inventory, and a ClusterConfiguration with kubernetesVersion";
            bail!(Failure::new(Code::InvalidConfiguration, message)
                .next_step("start from examples/whole-cluster.yaml, or from `kubestrap config view --inventory` on a control-plane node"));
        }
        for (field, instead) in NOT_FOR_MANY {
            if sources.get(Kind::Init, field).is_some() {
                sources.refuse(Kind::Init, field, format!("is not for a whole cluster; {instead}"));
            }
        }
        let (inventory, mut config) = sources.whole_cluster()?.accept(host.events());
        let mut keys = inventory.hosts.iter().filter_map(|it| it.identity_file.as_ref());
        if let Some(key) = keys.find(|key| !key.starts_with("~") && !host.exists(key)) {
            bail!(Failure::new(
                Code::InvalidConfiguration,
                format!("identityFile {} does not exist", key.display())
            ));
        }
        if sources.get(Kind::Init, "bootstrapTokens").is_none() {
            // init needs one, and nobody is to use it.
            config.init.bootstrap_tokens.iter_mut().for_each(|it| it.ttl = Some(UNUSED_TOKEN_LIFE));
        }
        let remote_directory =
            Path::new(REMOTE_DIRECTORY).join(jiff::Timestamp::now().as_nanosecond().to_string());
        let loaded_patches = Patches::load(host, config.init.patches.directory.as_deref())?;
        let uploads = gather_patches(host, &mut config, &remote_directory)?;
        let has_cri_socket = sources.get(Kind::Init, "nodeRegistration.criSocket").is_some();
        Ok(Self {
            inventory,
            config,
            loaded_patches,
            has_cri_socket,
            remote_directory,
            uploads,
            bundled: None,
        })
    }

    pub fn version(&self) -> &Version {
        &self.config.cluster.kubernetes_version
    }

    pub fn addons(&self) -> &[Addon] {
        self.config.cluster.addons.as_deref().unwrap_or_default()
    }

    /// The file's built-in addons, and all else of `stored` as it is. It installs no custom addon and
    /// removes nothing. `None` if the file has no list.
    pub fn built_in_addons_and(&self, stored: &[Addon]) -> Option<Vec<Addon>> {
        let mut addons = self.config.cluster.addons.clone()?;
        // It comes and goes with the endpoint, which has changed by then.
        let stays = |it: &&Addon| **it != Addon::VirtualIp || addons.contains(it);
        let stored: Vec<_> = stored.iter().filter(stays).cloned().collect();
        addons.retain(|it| it.source().is_none() && !stored.contains(it));
        Some([stored, addons].concat())
    }

    /// What the file asks of a cluster with these settings that only a staged operation can do.
    pub fn requests(&self, stored: &ClusterConfiguration) -> Vec<Request> {
        let (wanted, requests) = (&self.config.cluster, self.all_requests());
        let is_due = |request: &Request| match request {
            Request::ChangeEndpoint { .. } => {
                wanted.control_plane_endpoint != stored.control_plane_endpoint
            }
            _ => wanted.asks_to_encrypt(stored),
        };
        requests.into_iter().filter(is_due).collect()
    }

    /// Those that would lead to this file from any other.
    pub fn all_requests(&self) -> Vec<Request> {
        let wanted = &self.config.cluster;
        let endpoint = wanted
            .control_plane_endpoint
            .clone()
            .map(|to| Request::ChangeEndpoint { to, virtual_ip: wanted.lists(&Addon::VirtualIp) });
        let encryption = (wanted.encrypt_secrets == Some(true)).then_some(Request::Encrypt);
        encryption.into_iter().chain(endpoint).collect()
    }

    /// The same without [`Self::requests`], to compare the rest by.
    pub fn without_requests(&self, stored: &ClusterConfiguration) -> Self {
        let mut file = self.clone();
        let cluster = &mut file.config.cluster;
        for request in self.requests(stored) {
            if request == Request::Encrypt {
                cluster.encrypt_secrets = None;
                cluster.set_encryption_flag(stored.encryption_flag());
                continue;
            }
            cluster.set_endpoint(
                stored.control_plane_endpoint.clone(),
                stored.lists(&Addon::VirtualIp),
            );
        }
        file
    }

    pub fn has_serving_certificates(&self) -> bool {
        self.config.kubelet.get("serverTLSBootstrap").is_some_and(|it| it == true)
    }

    /// For a command that takes no file.
    pub fn cri_socket_flag(&self) -> Option<String> {
        self.has_cri_socket
            .then(|| format!("--cri-socket={}", self.config.init.node_registration.cri_socket))
    }

    pub fn patches(&self) -> Option<&Path> {
        self.config.init.patches.directory.as_deref()
    }

    pub fn for_prepare(&self, version: &Version) -> Result<String> {
        let Inventory { kubernetes_downloads, install_packages, .. } = self.inventory.clone();
        let inventory =
            Inventory { kubernetes_downloads, install_packages, ..Inventory::default() };
        let init = json!({"nodeRegistration": self.registration()?, "timeouts": self.config.init.timeouts});
        Ok([
            inventory.to_yaml()?,
            document(Kind::Init, init)?,
            self.for_reconfigure(version, self.built_in_addons_and(&[]))?,
        ]
        .join("---\n"))
    }

    /// `version` is the cluster's, since only an upgrade changes that.
    pub fn for_reconfigure(&self, version: &Version, addons: Option<Vec<Addon>>) -> Result<String> {
        let mut config = self.config.clone();
        if addons.is_some() {
            config.cluster = ClusterConfiguration { addons, ..config.cluster.without_addon_list() };
        }
        config.cluster.kubernetes_version = version.clone();
        Ok(config.cluster_documents()?)
    }

    pub fn for_init(&self, host: &InventoryHost, identity: &Identity) -> Result<String> {
        let mut init = self.config.init.to_value()?;
        init["nodeRegistration"] = self.registration_of(host, identity)?;
        init["localAPIEndpoint"]["advertiseAddress"] = json!(identity.address);
        Ok([
            yaml::to_string(&init)?,
            self.for_reconfigure(self.version(), self.built_in_addons_and(&[]))?,
        ]
        .join("---\n"))
    }

    /// With `key`, as a control-plane node.
    pub fn for_join(
        &self,
        host: &InventoryHost,
        identity: &Identity,
        credentials: &JoinCredentials,
        key: Option<&CertificateKey>,
    ) -> Result<String> {
        let (init, JoinCredentials { endpoint, token, pins }) = (&self.config.init, credentials);
        let mut join = json!({
            "nodeRegistration": self.registration_of(host, identity)?,
            "discovery": {"bootstrapToken": {"apiServerEndpoint": endpoint, "token": token, "caCertHashes": pins}},
            "patches": init.patches,
            "timeouts": init.timeouts,
        });
        if let Some(key) = key {
            let local = json!({"advertiseAddress": identity.address, "bindPort": init.local_api_endpoint.bind_port});
            join["controlPlane"] = json!({"localAPIEndpoint": local, "certificateKey": key});
        }
        document(Kind::Join, join)
    }

    /// One for each of the cluster's families, the primary one first. `None` if that is not settled.
    pub fn node_ips(&self, identity: &Identity) -> Option<Vec<IpAddr>> {
        let mut addresses = Vec::new();
        for range in self.config.cluster.networking.ranges() {
            let address = match identity.of_other_family[..] {
                _ if range.addr().is_ipv6() == identity.address.is_ipv6() => identity.address,
                [only] => only,
                _ => return None,
            };
            if !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        Some(addresses)
    }

    fn registration(&self) -> Result<Value> {
        let mut registration = serde_json::to_value(&self.config.init.node_registration)?;
        if !self.has_cri_socket {
            registration["criSocket"] = Value::Null;
        }
        Ok(registration)
    }

    fn registration_of(&self, host: &InventoryHost, identity: &Identity) -> Result<Value> {
        let mut arguments = self.config.init.node_registration.kubelet_extra_args.clone();
        // Unless the file chooses, init and join find the pair of a dual-stack node.
        let addresses =
            self.node_ips(identity).filter(|it| it.len() == 1 || host.node_ip.is_some());
        if let Some(addresses) = addresses.filter(|_| arguments.get("cloud-provider").is_none()) {
            let texts: Vec<_> = addresses.iter().map(IpAddr::to_string).collect();
            arguments.0.push(Arg::new("node-ip", texts.join(",")));
        }
        let mut registration = self.registration()?;
        registration["name"] = json!(identity.name);
        registration["taints"] = json!(host.taints);
        registration["kubeletExtraArgs"] = json!(arguments);
        Ok(registration)
    }
}

/// What the host's Node is to have.
pub fn marks(host: &InventoryHost) -> Marks {
    let usual = host.is_control_plane().then(|| nodes::control_plane_taints(&Default::default()));
    Marks { labels: host.labels.clone(), taints: host.taints.clone().or(usual) }
}

fn document(kind: Kind, fields: Value) -> Result<String> {
    Ok(yaml::to_string(&kind.document(serde_json::from_value(fields)?))?)
}

/// Reads the patches, and points `config` at their place on the hosts.
fn gather_patches(
    host: &Host,
    config: &mut InitConfig,
    remote: &Path,
) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
    let mut uploads = BTreeMap::new();
    if let Some(directory) = &mut config.init.patches.directory {
        for file in host.list(&*directory)?.into_iter().filter(|it| !host.is_directory(it)) {
            uploads.insert(
                Path::new(PATCHES).join(file.file_name().unwrap_or_default()),
                host.require(&file)?,
            );
        }
        *directory = remote.join(PATCHES);
    }
    Ok(uploads)
}
