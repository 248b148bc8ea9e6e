//! `node status`.

use anyhow::Result;
use clap::Command;

use crate::cli::Invocation;
use crate::cli::display::RESULT_FORMAT;
use crate::cli::flag::{self, Flag};
use crate::cli::help::Examples;
use crate::config::Duration;
use crate::phases::node_status;

const TIMEOUT: Flag = Flag::one(
    "timeout",
    "DURATION",
    "How long to wait for a program or an API server that does not answer [default: 700ms]",
);
const USUAL_TIMEOUT: std::time::Duration = std::time::Duration::from_millis(700);

pub fn command() -> Command {
    let about = "Show this host's role, cluster, versions, health, certificates and drift";
    flag::command("status", about, &[TIMEOUT, RESULT_FORMAT])
        .example("See what this host is", "node status")
        .example("The same for a script", "node status -o json")
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let timeout =
        invocation.arguments.parsed::<Duration>(TIMEOUT)?.map_or(USUAL_TIMEOUT, Into::into);
    invocation.events.result(&node_status::observe(&invocation.host, timeout).await?);
    Ok(())
}
