//! `certs`.

mod expiration;
mod renew;
mod requests;
pub(super) mod settings;

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Command;

use super::flag::{self, Flag, group};
use super::flags::{ALLOW_UNKNOWN_FIELDS, CERT_DIR, CONFIG, KUBECONFIG};
use super::{Invocation, output};
use crate::cluster::shared_certificates;
use crate::io::host::paths;

const KUBECONFIG_DIR: Flag = Flag::one(
    "kubeconfig-dir",
    "DIR",
    "Where admin.conf and the components' kubeconfigs are kept [default: /etc/kubernetes]",
);
const FLAGS: [Flag; 4] = [CERT_DIR, KUBECONFIG_DIR, CONFIG, ALLOW_UNKNOWN_FIELDS];

pub fn command() -> Command {
    let members = [
        flag::command("certificate-key", "Print a random key for --certificate-key", &[]),
        flag::command("check-expiration", "Show when this node's certificates expire", &FLAGS)
            .args([KUBECONFIG, expiration::WITHIN])
            .args(output::FLAGS),
        requests::command(),
        renew::command(),
    ];
    group("certs", "Work with the control plane's certificates", members)
}

pub async fn run(invocation: &Invocation, words: &[&str]) -> Result<()> {
    match words {
        ["certificate-key"] => {
            invocation.events.output(shared_certificates::generate_key()?.reveal())
        }
        ["check-expiration"] => expiration::run(invocation).await?,
        ["generate-csr"] => requests::run(invocation).await?,
        ["renew", name] => renew::run(invocation, name).await?,
        other => bail!("no handler for `certs {}`", other.join(" ")),
    }
    Ok(())
}

fn kubeconfig_directory(invocation: &Invocation) -> PathBuf {
    invocation.arguments.path(KUBECONFIG_DIR).unwrap_or_else(|| paths::KUBERNETES.into())
}
