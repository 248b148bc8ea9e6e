//! `kubeconfig user`.

use anyhow::{Result, bail};
use clap::{Arg, Command};

use crate::cli::Invocation;
use crate::cli::certs::settings;
use crate::cli::flag::{self, Flag};
use crate::cli::flags::{ALLOW_UNKNOWN_FIELDS, CERT_DIR, CONFIG};
use crate::cli::help::Examples;
use crate::config::Duration;
use crate::phases::kubeconfig;
use crate::pki::Proof;
use crate::report::error::{Code, Failure};

const CLIENT_NAME: Flag =
    Flag::one("client-name", "NAME", "The user's name, as RBAC rules refer to it");
const ORG: Flag =
    Flag::many("org", "GROUPS", "The user's groups, which become the certificate's organizations");
const TOKEN: Flag =
    Flag::one("token", "TOKEN", "Authenticate with this token in place of a certificate");
const VALIDITY: Flag = Flag::one(
    "validity-period",
    "DURATION",
    "How long the certificate lasts [default: the cluster's certificateValidityPeriod, 8760h]",
);

pub fn command() -> Command {
    let flags = [ORG, TOKEN, VALIDITY, CERT_DIR, CONFIG, ALLOW_UNKNOWN_FIELDS];
    flag::command("user", "Print a kubeconfig for another user", &flags)
        .arg(Arg::from(CLIENT_NAME).required(true))
        .example(
            "Give alice a certificate for 30 days, in the group developers",
            "kubeconfig user --client-name alice --org developers --validity-period 720h > alice.conf",
        )
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let Some(name) = invocation.arguments.text(CLIENT_NAME) else {
        bail!(Failure::new(Code::Usage, "--client-name is empty"));
    };
    let (groups, validity) =
        (invocation.arguments.list(ORG), invocation.arguments.parsed::<Duration>(VALIDITY)?);
    if validity.is_some_and(Duration::is_zero) {
        bail!(Failure::new(Code::Usage, "--validity-period must be more than 0"));
    }
    let token = invocation.arguments.text(TOKEN);
    if token.is_some() && (groups.is_some() || validity.is_some()) {
        let message = "--org and --validity-period have no effect with --token";
        invocation.events.warn("configuration", message);
    }
    let config = settings::with_node(invocation, settings::read(invocation).await?.sources)?;
    let cluster = &config.cluster;
    let proof = match token {
        Some(token) => Proof::Token(token.to_owned()),
        None => Proof::Certificate {
            groups: groups.unwrap_or_default(),
            validity: validity.unwrap_or(cluster.certificate_validity_period),
        },
    };
    let file = kubeconfig::for_user(&invocation.host, &config, name, proof).await?;
    invocation.events.reveal(file.to_yaml()?);
    Ok(())
}
