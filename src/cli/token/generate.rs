//! `token generate`.

use anyhow::Result;
use clap::Command;

use super::{DRY_RUN, KUBECONFIG};
use crate::cli::help::Examples;
use crate::cli::{Invocation, flag};
use crate::cluster::tokens;

pub fn command() -> Command {
    let about = "Print a random token, without creating it in the cluster";
    flag::command("generate", about, &[KUBECONFIG.without_effect(), DRY_RUN])
        .example("Make a token to pass to `init --token` later", "token generate")
}

pub fn run(invocation: &Invocation) -> Result<()> {
    invocation.events.output(tokens::generate()?.reveal());
    Ok(())
}
