//! `certs certificate-key`.

use anyhow::Result;
use clap::Command;

use crate::cli::help::Examples;
use crate::cli::{Invocation, flag};
use crate::cluster::shared_certificates;

pub fn command() -> Command {
    flag::command(
        "certificate-key",
        "Print a random key for --certificate-key of init and join",
        &[],
    )
    .example("Make a key before running `init --upload-certs`", "certs certificate-key")
}

pub fn run(invocation: &Invocation) -> Result<()> {
    invocation.events.output(shared_certificates::generate_key()?.reveal());
    Ok(())
}
