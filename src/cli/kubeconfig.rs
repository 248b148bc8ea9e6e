//! `kubeconfig`.

use anyhow::{Result, bail};
use clap::{Arg, Command};

use super::Call;
use super::certs::settings;
use super::flag::{self, Flag, group};
use super::flags::{ALLOW_UNKNOWN_FIELDS, CERT_DIR, CONFIG};
use crate::config::Duration;
use crate::error::{Code, Failure};
use crate::pki::{KeyPool, Pki, Proof};

const CLIENT_NAME: Flag = Flag::one("client-name", "NAME", "The user's name");
const ORG: Flag = Flag::many("org", "GROUPS", "The user's groups");
const TOKEN: Flag =
    Flag::one("token", "TOKEN", "Authenticate with this token in place of a certificate");
const VALIDITY: Flag = Flag::one(
    "validity-period",
    "DURATION",
    "How long the certificate lasts [default: the cluster's certificateValidityPeriod, 8760h]",
);

pub fn command() -> Command {
    let flags = [ORG, TOKEN, VALIDITY, CERT_DIR, CONFIG, ALLOW_UNKNOWN_FIELDS];
    let user = flag::command("user", "Print a kubeconfig for another user", &flags)
        .arg(Arg::from(CLIENT_NAME).required(true));
    group("kubeconfig", "Make kubeconfig files", [user])
}

pub async fn run(call: &Call) -> Result<()> {
    let Some(name) = call.arguments.text(CLIENT_NAME) else {
        bail!(Failure::new(Code::Usage, "--client-name is empty"));
    };
    let (groups, validity) =
        (call.arguments.list(ORG), call.arguments.parsed::<Duration>(VALIDITY)?);
    if validity.is_some_and(Duration::is_zero) {
        bail!(Failure::new(Code::Usage, "--validity-period must be more than 0"));
    }
    let token = call.arguments.text(TOKEN);
    if token.is_some() && (groups.is_some() || validity.is_some()) {
        let message = "--org and --validity-period have no effect with --token";
        call.events.warn("configuration", message);
    }
    let config = settings::with_node(call, settings::read(call).await?.sources)?;
    let cluster = &config.cluster;
    let proof = match token {
        Some(token) => Proof::Token(token.to_owned()),
        None => Proof::Certificate {
            groups: groups.unwrap_or_default(),
            validity: validity.unwrap_or(cluster.certificate_validity_period),
        },
    };
    let server = cluster.endpoint(&config.init.local_api_endpoint).url();
    let keys = KeyPool::new(cluster.key_algorithm());
    let pki = Pki::new(&call.host, cluster, &keys);
    call.events.reveal(pki.user_kubeconfig(name, proof, &server).await?.to_yaml()?);
    Ok(())
}
