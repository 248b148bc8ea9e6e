//! `token list`.

use anyhow::Result;
use clap::Command;

use super::{DRY_RUN, KUBECONFIG, connect};
use crate::cli::help::Examples;
use crate::cli::{Invocation, flag, output};

pub fn command() -> Command {
    flag::command("list", "List the cluster's bootstrap tokens", &output::FLAGS)
        .args([KUBECONFIG, DRY_RUN])
        .example("Show each token and when it expires", "token list")
        .example("Print the same as JSON", "token list -o json")
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let format = invocation.format()?;
    invocation.print(&format, &connect(invocation).await?.list().await?)
}
