//! `certs check-expiration`.

use anyhow::Result;
use clap::Command;

use super::{FLAGS, kubeconfig_directory, settings};
use crate::cli::flag::{self, Flag};
use crate::cli::flags::KUBECONFIG;
use crate::cli::help::Examples;
use crate::cli::{Invocation, output};
use crate::phases::certificate_expiry::CertificateExpiry;
use crate::pki::{KeyPool, Pki};

const WITHIN: Flag = Flag::one(
    "within",
    "DURATION",
    "Exit with status 1 if a certificate expires within this time, such as 30d",
);

pub fn command() -> Command {
    flag::command("check-expiration", "Show when this node's certificates expire", &FLAGS)
        .args([KUBECONFIG, WITHIN])
        .args(output::FLAGS)
        .example("List every certificate and the time it has left", "certs check-expiration")
        .example(
            "For monitoring: fail a month before one expires",
            "certs check-expiration --within 30d",
        )
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let within = invocation.arguments.parsed(WITHIN)?;
    let format = invocation.format()?;
    let cluster = settings::read(invocation).await?.sources.cluster()?.accept(&invocation.events);
    let keys = KeyPool::new(cluster.key_algorithm());
    let pki = Pki::new(&invocation.host, &cluster, &keys);
    let directory = kubeconfig_directory(invocation);
    let expiry = CertificateExpiry::read(&pki, &cluster.certificates_dir, &directory)?;
    invocation.print(&format, &expiry)?;
    expiry.check(&invocation.reader(), &pki, &directory, within).await
}
