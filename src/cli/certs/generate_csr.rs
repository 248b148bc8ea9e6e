//! `certs generate-csr`.

use std::path::Path;

use anyhow::{Result, bail};
use clap::Command;

use super::{FLAGS, kubeconfig_directory, settings};
use crate::cli::Invocation;
use crate::cli::flag::{self, Flag, operands};
use crate::cli::flags::{ADVERTISE_ADDRESS, CONFIG, NODE_NAME};
use crate::components::static_pods::{self, Component};
use crate::config::{Endpoint, Kind, Sources};
use crate::io::host::paths;
use crate::node;
use crate::pki::{KeyPool, KubeconfigFile, Pki, Renewable, Requester};
use crate::report::error::{Code, Failure};

const SUPER_ADMIN: Renewable = Renewable::Kubeconfig(KubeconfigFile::SuperAdmin);
/// Each flag's field, in an InitConfiguration and in a JoinConfiguration.
const NODE_FIELDS: [(Option<Flag>, &str, &str); 3] = [
    (Some(NODE_NAME), "nodeRegistration.name", "nodeRegistration.name"),
    (
        Some(ADVERTISE_ADDRESS),
        "localAPIEndpoint.advertiseAddress",
        "controlPlane.localAPIEndpoint.advertiseAddress",
    ),
    (None, "localAPIEndpoint.bindPort", "controlPlane.localAPIEndpoint.bindPort"),
];

pub fn command() -> Command {
    let names = operands(
        "NAME",
        "Only these, named as in `certs renew` [default: all that the node needs]",
    );
    flag::command("generate-csr", "Write keys and signing requests for an external CA", &FLAGS)
        .args([NODE_NAME, ADVERTISE_ADDRESS])
        .arg(names.num_args(1..))
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let named = invocation
        .arguments
        .operands()
        .iter()
        .map(|name| by_name(name))
        .collect::<Result<Vec<_>>>()?;
    let mut sources = settings::read(invocation).await?.sources;
    let (is_join, server_of_worker) =
        (sources.has(Kind::Join), server_of_worker(invocation, &sources)?);
    for (flag, of_init, of_join) in NODE_FIELDS {
        let given =
            flag.and_then(|flag| Some((flag.long(), invocation.arguments.text(flag)?.to_owned())));
        let in_file = sources.get(Kind::Join, of_join).map(|value| (of_join.to_owned(), value));
        if let Some((origin, value)) = given.or(in_file) {
            sources.flag(Kind::Init, of_init, &origin, value);
        }
    }
    if is_join {
        sources.validate_all()?;
        sources.forget(Kind::Join);
    }
    let config = settings::with_node(invocation, sources)?;
    let is_needed = |what: &Renewable| match server_of_worker {
        Some(_) => *what == Renewable::KUBELET,
        None => what.authority().is_used_by(&config.cluster) && !(is_join && *what == SUPER_ADMIN),
    };
    let needed = Renewable::all_and_the_kubelets().filter(is_needed).collect();
    let chosen = if named.is_empty() { needed } else { named };
    let (name, local) = (&config.init.node_registration.name, &config.init.local_api_endpoint);
    let keys = KeyPool::new(config.cluster.key_algorithm());
    let pki = Pki::new(&invocation.host, &config.cluster, &keys);
    let host = &invocation.reader();
    let mut live = config.cluster.clone();
    let api_server =
        static_pods::read(host, Component::ApiServer).ok().flatten().unwrap_or_default();
    live.certificates_dir = static_pods::certificates_directory(&api_server)
        .unwrap_or(Path::new(paths::PKI))
        .to_owned();
    let is_renewal = [CONFIG, NODE_NAME, ADVERTISE_ADDRESS]
        .iter()
        .all(|it| invocation.arguments.text(*it).is_none());
    let present = is_renewal.then(|| Pki::new(host, &live, &keys));
    pki.write_requests(
        &chosen,
        &kubeconfig_directory(invocation),
        &Requester { name, local, server_of_worker, present },
    )
    .await
}

fn by_name(name: &str) -> Result<Renewable> {
    let all = Renewable::all_and_the_kubelets;
    let unknown = || {
        let names: Vec<_> = all().map(Renewable::name).collect();
        Failure::new(Code::Usage, format!("there is no certificate {name:?}"))
            .next_step(format!("name any of {}", names.join(", ")))
    };
    Ok(all().find(|it| it.name() == name).ok_or_else(unknown)?)
}

/// `None` if the requests are for a control-plane node.
fn server_of_worker(invocation: &Invocation, sources: &Sources) -> Result<Option<String>> {
    let host = &invocation.reader();
    if !sources.has(Kind::Join) {
        let is_for_this_worker =
            invocation.arguments.text(CONFIG).is_none() && !node::is_control_plane(host);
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
