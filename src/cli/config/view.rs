//! `config view`.

use anyhow::Result;
use clap::Command;

use crate::cli::flag::Flag;
use crate::cli::flags::KUBECONFIG;
use crate::cli::help::Examples;
use crate::cli::{Invocation, flag};
use crate::cluster::live_config::LiveConfig;
use crate::cluster::nodes;
use crate::config::{Document, Timeouts};
use crate::etcd;
use crate::phases::reconfigure;

const INVENTORY: Flag = Flag::switch(
    "inventory",
    "Begin with an Inventory of the Nodes, which makes it a file for `apply`",
);

pub fn command() -> Command {
    let about = "Print the cluster's configuration, as a file that `reconfigure` takes";
    flag::command("view", about, &[INVENTORY, KUBECONFIG])
        .example("Save the configuration in order to edit it", "config view > cluster.yaml")
        .example("Save it with its hosts, for `apply`", "config view --inventory > cluster.yaml")
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let host = &invocation.host;
    etcd::require_quorum(host).await?;
    let current = LiveConfig::ask(host, invocation.kubeconfig(), &Timeouts::default()).await?;
    let mut text = reconfigure::view(&current).await?;
    if invocation.arguments.is_on(INVENTORY) {
        crate::node::require_control_plane(host, "run this as root on one")?;
        text = format!("{}---\n{text}", nodes::inventory(&current.cluster).await?.to_yaml()?);
    }
    invocation.events.reveal(text);
    Ok(())
}
