//! `kubeconfig discovery`.

use anyhow::Result;
use clap::Command;

use crate::cli::Invocation;
use crate::cli::certs::settings;
use crate::cli::flag::{self, Flag};
use crate::cli::flags::{ALLOW_UNKNOWN_FIELDS, CERT_DIR, CONFIG};
use crate::cli::help::Examples;
use crate::config::Token;
use crate::phases::kubeconfig;

const JOIN_TOKEN: Flag = Flag::one(
    "token",
    "TOKEN",
    "Put this bootstrap token in the file, so that join needs no --tls-bootstrap-token",
);

pub fn command() -> Command {
    let about = "Print a file for `join --discovery-file`, with the cluster's address and CA";
    flag::command("discovery", about, &[JOIN_TOKEN, CERT_DIR, CONFIG, ALLOW_UNKNOWN_FIELDS])
        .example("On a control-plane node, write the file", "kubeconfig discovery > discovery.conf")
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let token = invocation.arguments.parsed::<Token>(JOIN_TOKEN)?;
    if invocation.arguments.text(CONFIG).is_none() {
        kubeconfig::require_known_address(&invocation.host)?;
    }
    let config = settings::with_node(invocation, settings::read(invocation).await?.sources)?;
    invocation
        .events
        .reveal(kubeconfig::for_discovery(&invocation.host, &config, token)?.to_yaml()?);
    Ok(())
}
