//! `kubeconfig`.

use anyhow::{Result, bail};
use clap::{Arg, Command};

use super::Invocation;
use super::certs::settings;
use super::flag::{self, Flag, group};
use super::flags::{ALLOW_UNKNOWN_FIELDS, CERT_DIR, CONFIG};
use crate::config::{Duration, Token};
use crate::io::kube::{Credentials, Kubeconfig};
use crate::node;
use crate::pki::{Authority, KeyPool, Pki, Proof};
use crate::report::error::{Code, Failure};

const CLIENT_NAME: Flag = Flag::one("client-name", "NAME", "The user's name");
const ORG: Flag = Flag::many("org", "GROUPS", "The user's groups");
const TOKEN: Flag =
    Flag::one("token", "TOKEN", "Authenticate with this token in place of a certificate");
const JOIN_TOKEN: Flag = Flag::one(
    "token",
    "TOKEN",
    "Put this bootstrap token in the file, so that join needs no --tls-bootstrap-token",
);
const VALIDITY: Flag = Flag::one(
    "validity-period",
    "DURATION",
    "How long the certificate lasts [default: the cluster's certificateValidityPeriod, 8760h]",
);

pub fn command() -> Command {
    let flags = [ORG, TOKEN, VALIDITY, CERT_DIR, CONFIG, ALLOW_UNKNOWN_FIELDS];
    let user = flag::command("user", "Print a kubeconfig for another user", &flags)
        .arg(Arg::from(CLIENT_NAME).required(true));
    let about = "Print a file for `join --discovery-file`: the cluster's address and CA";
    let discovery =
        flag::command("discovery", about, &[JOIN_TOKEN, CERT_DIR, CONFIG, ALLOW_UNKNOWN_FIELDS]);
    group("kubeconfig", "Make kubeconfig files", [user, discovery])
}

pub async fn discovery(invocation: &Invocation) -> Result<()> {
    let token = invocation.arguments.parsed::<Token>(JOIN_TOKEN)?;
    if invocation.arguments.text(CONFIG).is_none() && !node::is_control_plane(&invocation.host) {
        bail!(
            Failure::new(
                Code::Usage,
                "this is no control-plane node, so the cluster's address is not known"
            )
            .next_step("run this as root on one, or pass --config")
        );
    }
    let config = settings::with_node(invocation, settings::read(invocation).await?.sources)?;
    let cluster = &config.cluster;
    let server = cluster.endpoint(&config.init.local_api_endpoint).url();
    let ca =
        invocation.host.require(Authority::Cluster.paths(&cluster.certificates_dir).certificate)?;
    let mut file = Kubeconfig::cluster_info(&server, &ca);
    if let Some(token) = token {
        let credentials = Credentials::Token(token.reveal());
        file = Kubeconfig::new(
            &cluster.cluster_name,
            &server,
            &ca,
            "tls-bootstrap-token-user",
            credentials,
        );
    }
    invocation.events.reveal(file.to_yaml()?);
    Ok(())
}

pub async fn user(invocation: &Invocation) -> Result<()> {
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
    let server = cluster.endpoint(&config.init.local_api_endpoint).url();
    let keys = KeyPool::new(cluster.key_algorithm());
    let pki = Pki::new(&invocation.host, cluster, &keys);
    invocation.events.reveal(pki.user_kubeconfig(name, proof, &server).await?.to_yaml()?);
    Ok(())
}
