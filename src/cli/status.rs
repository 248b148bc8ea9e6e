//! `status`.

use anyhow::Result;
use clap::{Arg, Command};

use super::Invocation;
use super::display::RESULT_FORMAT;
use super::flag;
use super::flags::CLUSTER_FILE;
use super::help::Examples;
use crate::fleet::{ClusterFile, status};

pub fn command() -> Command {
    let about = "Show every host's role, versions, health, drift and next certificate expiry";
    flag::command("status", about, &[RESULT_FORMAT])
        .arg(Arg::from(CLUSTER_FILE).required(true))
        .example("Ask all hosts of a cluster over SSH", "status --config cluster.yaml")
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let file = ClusterFile::load(&invocation.host, invocation.sources(&[])?)?;
    invocation.events.result(&status::observe(&invocation.host, &file.inventory).await?);
    Ok(())
}
