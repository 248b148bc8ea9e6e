//! `certs`.

use anyhow::{Result, bail};
use clap::Command;

use super::Call;
use super::flag::{self, group};
use crate::shared_certificates;

pub fn command() -> Command {
    let key = flag::command("certificate-key", "Print a random key for --certificate-key", &[]);
    group("certs", "Work with the control plane's certificates", [key])
}

pub async fn run(call: &Call, words: &[&str]) -> Result<()> {
    match words {
        ["certificate-key"] => call.events.output(shared_certificates::generate_key()?.reveal()),
        other => bail!("no handler for `certs {}`", other.join(" ")),
    }
    Ok(())
}
