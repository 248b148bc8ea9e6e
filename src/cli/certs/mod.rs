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
use super::{Call, output};
use crate::cluster::shared_certificates;
use crate::io::host::paths;

const KUBECONFIG_DIR: Flag = Flag::one(
    "kubeconfig-dir",
    "FOLDER",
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

pub async fn run(call: &Call, words: &[&str]) -> Result<()> {
    match words {
        ["certificate-key"] => call.events.output(shared_certificates::generate_key()?.reveal()),
        ["check-expiration"] => expiration::run(call).await?,
        ["generate-csr"] => requests::run(call).await?,
        ["renew", name] => renew::run(call, name).await?,
        other => bail!("no handler for `certs {}`", other.join(" ")),
    }
    Ok(())
}

fn kubeconfig_folder(call: &Call) -> PathBuf {
    call.arguments.path(KUBECONFIG_DIR).unwrap_or_else(|| paths::KUBERNETES.into())
}
