//! `certs generate-csr`: which requests a node needs, and which names go into them.

use std::path::Path;

use anyhow::{Result, bail};

use crate::components::static_pods::{self, Component};
use crate::config::{Endpoint, InitConfig, Kind, Sources};
use crate::io::host::{Host, paths};
use crate::node;
use crate::pki::{KeyPool, KubeconfigFile, Pki, Renewable, Requester};
use crate::report::error::{Code, Failure};

const SUPER_ADMIN: Renewable = Renewable::Kubeconfig(KubeconfigFile::SuperAdmin);

pub struct Request<'a> {
    /// Empty for all that the node needs.
    pub named: Vec<Renewable>,
    pub kubeconfig_directory: &'a Path,
    /// The node is to join a cluster, not to make one.
    pub is_join: bool,
    /// The requests replace this node's certificates, and keep their names.
    pub is_renewal: bool,
    /// See [`server_of_worker`].
    pub server_of_worker: Option<String>,
}

pub async fn write(host: &Host, config: &InitConfig, request: Request<'_>) -> Result<()> {
    let Request { named, kubeconfig_directory, is_join, is_renewal, server_of_worker } = request;
    let is_needed = |what: &Renewable| match server_of_worker {
        Some(_) => *what == Renewable::KUBELET,
        None => what.authority().is_used_by(&config.cluster) && !(is_join && *what == SUPER_ADMIN),
    };
    let needed = Renewable::all_and_the_kubelets().filter(is_needed).collect();
    let chosen = if named.is_empty() { needed } else { named };
    let (name, local) = (&config.init.node_registration.name, &config.init.local_api_endpoint);
    let keys = KeyPool::new(config.cluster.key_algorithm());
    let pki = Pki::new(host, &config.cluster, &keys);
    let reader = &Host::ignore_unreadable(host.events());
    let mut live = config.cluster.clone();
    let api_server =
        static_pods::read(reader, Component::ApiServer).ok().flatten().unwrap_or_default();
    live.certificates_dir = static_pods::certificates_directory(&api_server)
        .unwrap_or(Path::new(paths::PKI))
        .to_owned();
    let present = is_renewal.then(|| Pki::new(reader, &live, &keys));
    let requester = Requester { name, local, server_of_worker, present };
    pki.write_requests(&chosen, kubeconfig_directory, &requester).await
}

/// The API server that a worker's kubelet talks to. `None` if the requests are for a control-plane node.
pub fn server_of_worker(host: &Host, sources: &Sources, has_file: bool) -> Result<Option<String>> {
    if !sources.has(Kind::Join) {
        let is_for_this_worker = !has_file && !node::is_control_plane(host);
        let own =
            host.kubeconfig_as_written(paths::KUBELET_KUBECONFIG)?.filter(|_| is_for_this_worker);
        return own.map(|it| Ok(it.server()?.to_owned())).transpose();
    }
    let is_control_plane = sources.get(Kind::Join, "controlPlane").is_some();
    let shared = sources.get(Kind::Cluster, "controlPlaneEndpoint");
    let endpoint = sources.get(Kind::Join, "discovery.bootstrapToken.apiServerEndpoint");
    match endpoint.or(shared.clone()) {
        _ if is_control_plane && shared.is_some() => Ok(None),
        Some(endpoint) if !is_control_plane => {
            Ok(Some(endpoint.parse::<Endpoint>()?.or_port(6443).url()))
        }
        _ => bail!(
            Failure::new(
                Code::InvalidConfiguration,
                "the JoinConfiguration does not tell all that the certificates need"
            )
            .next_step(
                "add the cluster's ClusterConfiguration, with its controlPlaneEndpoint, to the file"
            )
        ),
    }
}
