//! `config view`.

use anyhow::Result;
use clap::Command;

use crate::cli::flags::KUBECONFIG;
use crate::cli::help::Examples;
use crate::cli::{Invocation, flag};
use crate::cluster::live_config::LiveConfig;
use crate::config::Timeouts;
use crate::etcd;
use crate::phases::reconfigure;

pub fn command() -> Command {
    let about = "Print the cluster's configuration, as a file that `reconfigure` takes";
    flag::command("view", about, &[KUBECONFIG])
        .example("Save the configuration in order to edit it", "config view > cluster.yaml")
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let host = &invocation.host;
    etcd::require_quorum(host).await?;
    let current = LiveConfig::ask(host, invocation.kubeconfig(), &Timeouts::default()).await?;
    invocation.events.reveal(reconfigure::view(&current).await?);
    Ok(())
}
