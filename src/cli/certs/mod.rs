//! `certs`.

mod expiration;
mod renew;
pub(super) mod settings;

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Command;

use super::flag::{self, Flag, group};
use super::flags::{ALLOW_UNKNOWN_FIELDS, CERT_DIR, CONFIG, KUBECONFIG};
use super::{Call, output};
use crate::host::paths;
use crate::pki::{KeyPool, Pki};
use crate::shared_certificates;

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
        flag::command("generate-csr", "Write keys and signing requests for an external CA", &FLAGS),
        renew::command(),
    ];
    group("certs", "Work with the control plane's certificates", members)
}

pub async fn run(call: &Call, words: &[&str]) -> Result<()> {
    match words {
        ["certificate-key"] => call.events.output(shared_certificates::generate_key()?.reveal()),
        ["check-expiration"] => expiration::run(call).await?,
        ["generate-csr"] => generate_requests(call).await?,
        ["renew", name] => renew::run(call, name).await?,
        other => bail!("no handler for `certs {}`", other.join(" ")),
    }
    Ok(())
}

async fn generate_requests(call: &Call) -> Result<()> {
    let config = settings::with_node(call, settings::sources(call).await?)?;
    let keys = KeyPool::new(config.cluster.key_algorithm());
    let (node, local) = (&config.init.node_registration.name, &config.init.local_api_endpoint);
    let pki = Pki::new(&call.host, &config.cluster, &keys);
    pki.write_requests(&kubeconfig_folder(call), node, local).await
}

fn kubeconfig_folder(call: &Call) -> PathBuf {
    call.arguments.path(KUBECONFIG_DIR).unwrap_or_else(|| paths::KUBERNETES.into())
}
