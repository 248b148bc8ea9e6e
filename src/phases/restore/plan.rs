//! What this host is to the archive, and so which files it keeps and which it takes.
//!
//! The node that took the archive, or a blank host in its place, takes them all, except that
//! credentials which it has are never older than the archive's. Another control-plane node of the
//! cluster stays as it is, and takes only the keys that the Secrets are encrypted with.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};

use crate::cluster::encryption;
use crate::components::static_pods::{self, Component, ENCRYPTION_FLAG};
use crate::components::{component_config, kubelet};
use crate::config::{ApiEndpoint, ClusterConfiguration, Endpoint, Sources};
use crate::etcd::{Peer, restore_image};
use crate::io::host::{Host, paths};
use crate::io::kube::Kubeconfig;
use crate::node;
use crate::node::archive::{Archive, SavedFile};
use crate::node::relocation::Relocation;
use crate::pki::{Authority, Certificate, KeyPool, Pki};
use crate::report::error::{Code, Failure};
use crate::rollout::Backup;

pub struct RestorePlan {
    /// This host is, or stands in for, the node that took the archive.
    pub is_source_node: bool,
    /// If this host has not the address that the archive's node had.
    pub relocation: Option<Relocation>,
    pub node: String,
    pub endpoint: ApiEndpoint,
    pub member: Peer,
    pub data_directory: PathBuf,
    pub cluster: ClusterConfiguration,
    pub kubelet: Map<String, Value>,
    pub manifests: BTreeMap<Component, Value>,
    /// What is to be written, the manifests included.
    pub files: BTreeMap<PathBuf, SavedFile>,
}

impl RestorePlan {
    /// `backup` has the node's own manifests if an interrupted restore has taken them away.
    pub fn survey(
        host: &Host,
        archive: &Archive,
        backup: &Backup,
        address: Option<IpAddr>,
    ) -> Result<Self> {
        let path = Component::ApiServer.manifest_path();
        let saved_api_server = static_pods::parse(&path, archive.file(&path)?)?;
        let saved_cluster = configuration(archive, &saved_api_server);
        refuse_another_cluster(host, archive, &saved_cluster)?;
        let (is_source_node, relocation) =
            identify(host, archive, backup, &saved_api_server, address)?;

        let (mut files, mut manifests) = (BTreeMap::new(), BTreeMap::new());
        for component in Component::ALL {
            let path = component.manifest_path();
            let content = match is_source_node {
                true => moved(relocation, &path, archive.file(&path)?)?,
                false => own_manifest(host, backup, component)?
                    .with_context(|| format!("{} is missing; put it back", path.display()))?,
            };
            manifests.insert(component, static_pods::parse(&path, &content)?);
            files.insert(path, SavedFile::private(content));
        }
        let (etcd, api_server) = (&manifests[&Component::Etcd], &manifests[&Component::ApiServer]);
        let cluster = if is_source_node {
            files.extend(for_source_node(host, archive, &saved_cluster, relocation)?);
            saved_cluster
        } else {
            files.extend(from_another_node(host, archive, &saved_api_server, api_server)?);
            configuration(archive, api_server)
        };
        let kubelet = match files.get(Path::new(paths::KUBELET_CONFIG)) {
            Some(saved) => component_config::parse(
                paths::KUBELET_CONFIG,
                &String::from_utf8_lossy(&saved.content),
            )?,
            None => kubelet::live_document(host)?,
        };

        let flag = |name| {
            static_pods::flag_value(etcd, name)
                .with_context(|| format!("etcd's manifest has no --{name}"))
        };
        if flag("wal-dir").is_ok() {
            bail!(
                Failure::new(
                    Code::Preflight,
                    "etcd keeps its log in a --wal-dir of its own, which is not supported"
                )
                .next_step(
                    "take etcd.snapshot out of the archive with tar, and restore it with etcdutl"
                )
            );
        }
        Ok(Self {
            is_source_node,
            relocation,
            node: if is_source_node { archive.index.node.clone() } else { node::own_name(host)? },
            endpoint: node::endpoint_in(api_server).context("the API server has no address")?,
            member: Peer {
                name: flag("name")?.to_owned(),
                urls: flag("initial-advertise-peer-urls")?.split(',').map(String::from).collect(),
            },
            data_directory: static_pods::path_on_host(etcd, flag("data-dir")?)
                .context("etcd's --data-dir is in no volume")?,
            cluster,
            kubelet,
            manifests,
            files,
        })
    }

    pub fn restore_image(&self) -> String {
        restore_image(static_pods::image(&self.manifests[&Component::Etcd]).unwrap_or_default())
    }
}

fn own_manifest(host: &Host, backup: &Backup, component: Component) -> Result<Option<Vec<u8>>> {
    let path = component.manifest_path();
    Ok(host.read(&path)?.or(backup.saved(host, &path)?))
}

/// Whether this host is the archive's node or takes its place, and if so, where that node moves.
fn identify(
    host: &Host,
    archive: &Archive,
    backup: &Backup,
    saved_api_server: &Value,
    address: Option<IpAddr>,
) -> Result<(bool, Option<Relocation>)> {
    let path = Component::ApiServer.manifest_path();
    let own = own_manifest(host, backup, Component::ApiServer)?
        .and_then(|it| node::endpoint_in(&static_pods::parse(&path, &it).ok()?));
    let saved =
        node::endpoint_in(saved_api_server).context("the archive's API server has no address")?;
    let is_source_node = own.as_ref().is_none_or(|own| *own == saved)
        || node::name(host)?.is_some_and(|name| name == archive.index.node);
    let own_address = own.map(|it| it.advertise_address);
    if is_source_node {
        // It may have moved since, also in an earlier attempt at this restore.
        let addresses = host.addresses()?;
        let present = own_address.filter(|it| addresses.contains(it));
        return Ok((
            true,
            relocation(host, archive, saved.advertise_address, address.or(present))?,
        ));
    }
    if let Some(address) = address.filter(|it| Some(*it) != own_address) {
        let message = "--address is for a host that takes the place of the archive's node, and this is another control-plane node";
        bail!(Failure::new(Code::Usage, message).next_step(format!(
            "restore without it, and then run `kubestrap node set-address {address}`"
        )));
    }
    Ok((false, None))
}

fn moved(relocation: Option<Relocation>, path: &Path, content: &[u8]) -> Result<Vec<u8>> {
    Ok(match relocation.filter(|_| Relocation::files().iter().any(|it| it == path)) {
        Some(relocation) => relocation.in_text(str::from_utf8(content)?).into_bytes(),
        None => content.to_owned(),
    })
}

/// The archive's files, but for the credentials that are intact here.
fn for_source_node(
    host: &Host,
    archive: &Archive,
    cluster: &ClusterConfiguration,
    relocation: Option<Relocation>,
) -> Result<BTreeMap<PathBuf, SavedFile>> {
    let keys = KeyPool::new(cluster.key_algorithm());
    let intact = Pki::new(host, cluster, &keys).intact_credentials(paths::KUBERNETES);
    let has_kubelets = intact.contains(&paths::KUBELET_KUBECONFIG.into());
    let is_kept = |path: &PathBuf| {
        intact.contains(path) || has_kubelets && path.ends_with(kubelet::CURRENT_CERTIFICATE)
    };
    let mut files = BTreeMap::new();
    for (path, file) in archive.files.iter().filter(|(path, _)| !is_kept(path)) {
        let content = moved(relocation, path, &file.content)?;
        files.insert(path.clone(), SavedFile { content, mode: file.mode });
    }
    // A kubeconfig that is kept may name the old address too.
    for path in intact.iter().filter(|it| relocation.is_some() && Relocation::files().contains(it))
    {
        let content = moved(relocation, path, &host.require(path)?)?;
        files.insert(path.clone(), SavedFile::private(content));
    }
    Ok(files)
}

/// As the archive has it, and where that may be stale or missing, as the API server is run.
fn configuration(archive: &Archive, api_server: &Value) -> ClusterConfiguration {
    let saved =
        Sources::new().accept_any_release().stored("the archive", &archive.configuration).cluster();
    let mut cluster = saved.map(|it| it.value).unwrap_or_default();
    cluster.kubernetes_version =
        static_pods::image_version(api_server).unwrap_or(cluster.kubernetes_version);
    cluster.certificates_dir = static_pods::certificates_directory(api_server)
        .map_or(cluster.certificates_dir, Path::to_owned);
    let own = node::endpoint_in(api_server).map(|it| it.endpoint());
    let shared = || endpoint_of_admin(archive).filter(|it| Some(it) != own.as_ref());
    cluster.control_plane_endpoint = cluster.control_plane_endpoint.or_else(shared);
    cluster
}

fn endpoint_of_admin(archive: &Archive) -> Option<Endpoint> {
    let kubeconfig =
        Kubeconfig::parse(paths::ADMIN_KUBECONFIG, archive.file(paths::ADMIN_KUBECONFIG).ok()?)
            .ok()?;
    let authority = kubeconfig.server().ok()?.strip_prefix("https://")?.split('/').next()?;
    Some(authority.parse::<Endpoint>().ok()?.or_port(443))
}

fn from_another_node(
    host: &Host,
    archive: &Archive,
    saved: &Value,
    own: &Value,
) -> Result<Option<(PathBuf, SavedFile)>> {
    let (origin, minor) =
        (&archive.index.node, |manifest| static_pods::image_version(manifest).map(|it| it.minor()));
    let refusal = |message| {
        Failure::new(Code::Preflight, message)
            .next_step(format!("restore on {origin}, or on a blank host"))
    };
    if minor(saved) != minor(own) {
        bail!(refusal(format!(
            "this node runs another minor version than {origin} did when it took the archive"
        )));
    }
    match (static_pods::encryption_config(saved), static_pods::encryption_config(own)) {
        (None, _) if encryption::keys_of(host, own)?.for_resource("secrets").iter().any(|it| it.is_identity()) => Ok(None),
        (None, _) => bail!(refusal("the archive's Secrets are not encrypted, and this node's API server reads only those that are".to_owned())),
        (Some(_), None) => bail!(refusal(format!(
            "the archive's Secrets are encrypted, and this node's API server has no --{ENCRYPTION_FLAG}"
        ))),
        (Some(from), Some(to)) => {
            Ok(Some((to, SavedFile::private(archive.file(from)?.to_owned()))))
        }
    }
}

fn refuse_another_cluster(
    host: &Host,
    archive: &Archive,
    cluster: &ClusterConfiguration,
) -> Result<()> {
    let path = Authority::Cluster.paths(&cluster.certificates_dir).certificate;
    let saved = Certificate::pins(archive.file(&path)?);
    // One that is damaged tells nothing, and the archive's takes its place.
    let own = [host.read(&path)?, host.read(paths::CLUSTER_CA)?]
        .into_iter()
        .flatten()
        .map(|pem| Certificate::pins(&pem));
    if own.into_iter().all(|own| own.is_empty() || own.iter().any(|pin| saved.contains(pin))) {
        return Ok(());
    }
    let message = "this host belongs to another cluster than the archive, or the CA has been replaced since: its ca.crt differs";
    bail!(Failure::new(Code::NodeInUse, message).next_step(
        "check that it is the right archive, and the newest. To use it all the same, `kubestrap reset` discards this host's cluster; every node with this host's CA then has to join again"
    ))
}

/// For a host that takes the place of the archive's node. `None` if it keeps that node's address.
fn relocation(
    host: &Host,
    archive: &Archive,
    old: IpAddr,
    chosen: Option<IpAddr>,
) -> Result<Option<Relocation>> {
    let origin = &archive.index.node;
    if let Some(name) = node::name(host)?.filter(|name| name != origin) {
        let message = format!(
            "this host has joined as {name} and has no control plane, and the archive is of {origin}"
        );
        bail!(
            Failure::new(Code::NodeInUse, message)
                .next_step("restore on a control-plane node, or on a blank host")
        );
    }
    let own = host.addresses()?;
    let new = match chosen {
        Some(address) => address,
        None if own.contains(&old) => old,
        None => host.default_address(Some(old.is_ipv6()))?,
    };
    if !own.contains(&new) || new.is_ipv6() != old.is_ipv6() {
        let message = format!(
            "the archive is of {origin} at {old}, and {new} is not an address of this host in that family"
        );
        bail!(Failure::new(Code::Preflight, message).next_step("choose one with --address"));
    }
    Ok((new != old).then_some(Relocation { old, new }))
}
