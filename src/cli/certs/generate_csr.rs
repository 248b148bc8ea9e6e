//! `certs generate-csr`.

use anyhow::Result;
use clap::Command;

use super::{FLAGS, kubeconfig_directory, settings};
use crate::cli::Invocation;
use crate::cli::flag::{self, Flag, operands};
use crate::cli::flags::{ADVERTISE_ADDRESS, CONFIG, NODE_NAME};
use crate::cli::help::Examples;
use crate::config::Kind;
use crate::phases::signing_requests::{self, Request};
use crate::pki::Renewable;
use crate::report::error::{Code, Failure};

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
        "The certificates to request, named as in `certs renew` [default: all that the node needs]",
    );
    flag::command(
        "generate-csr",
        "Write private keys, and signing requests for an external CA to sign",
        &FLAGS,
    )
    .args([NODE_NAME, ADVERTISE_ADDRESS])
    .arg(names.num_args(1..))
    .example(
        "Write requests for every certificate of a new control-plane node",
        "certs generate-csr --config cluster.yaml",
    )
    .example(
        "Write the request for one certificate, in a directory of its own",
        "certs generate-csr apiserver --cert-dir out --kubeconfig-dir out",
    )
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let named = invocation
        .arguments
        .operands()
        .iter()
        .map(|name| by_name(name))
        .collect::<Result<Vec<_>>>()?;
    let mut sources = settings::read(invocation).await?.sources;
    let is_join = sources.has(Kind::Join);
    let has_file = invocation.arguments.text(CONFIG).is_some();
    let server_of_worker =
        signing_requests::server_of_worker(&invocation.reader(), &sources, has_file)?;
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
    let is_renewal = [CONFIG, NODE_NAME, ADVERTISE_ADDRESS]
        .iter()
        .all(|it| invocation.arguments.text(*it).is_none());
    let kubeconfig_directory = &kubeconfig_directory(invocation);
    let request = Request { named, kubeconfig_directory, is_join, is_renewal, server_of_worker };
    signing_requests::write(&invocation.host, &config, request).await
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
