//! `token create`.

use anyhow::{Result, bail};
use clap::Command;

use super::{DRY_RUN, KUBECONFIG, connect};
use crate::cli::Invocation;
use crate::cli::flag::{self, Binding, Flag, operands};
use crate::cli::flags::{ALLOW_UNKNOWN_FIELDS, CERTIFICATE_KEY, CONFIG, IGNORE_PREFLIGHT_ERRORS};
use crate::cli::help::Examples;
use crate::config::{CertificateKey, Kind};
use crate::node::requested_version;
use crate::phases::token::{self, JoinRequest};
use crate::report::error::{Code, Failure};

const TTL: Flag = Flag::one(
    "ttl",
    "DURATION",
    "How long the token is valid; with 0 it never expires [default: 24h]",
);
const DESCRIPTION: Flag =
    Flag::one("description", "TEXT", "A note on what the token is for, which `token list` shows");
const USAGES: Flag = Flag::many(
    "usages",
    "USAGES",
    "What the token may be used for: signing, authentication or both [default: signing,authentication]",
);
const GROUPS: Flag = Flag::many(
    "groups",
    "GROUPS",
    "The groups that the token authenticates as [default: system:bootstrappers:kubeadm:default-node-token]",
);
const PRINT_JOIN_COMMAND: Flag =
    Flag::switch("print-join-command", "Print the whole join command, not only the token");

const BINDINGS: &[Binding] = &[
    (IGNORE_PREFLIGHT_ERRORS, Kind::Init, "nodeRegistration.ignorePreflightErrors"),
    (TTL, Kind::Init, "bootstrapTokens[0].ttl"),
    (DESCRIPTION, Kind::Init, "bootstrapTokens[0].description"),
    (USAGES, Kind::Init, "bootstrapTokens[0].usages"),
    (GROUPS, Kind::Init, "bootstrapTokens[0].groups"),
];

pub fn command() -> Command {
    let flags = [
        TTL,
        DESCRIPTION,
        USAGES,
        GROUPS,
        PRINT_JOIN_COMMAND,
        CERTIFICATE_KEY,
        CONFIG,
        IGNORE_PREFLIGHT_ERRORS,
        ALLOW_UNKNOWN_FIELDS,
    ];
    flag::command("create", "Create a bootstrap token in the cluster, and print it", &flags)
        .args([KUBECONFIG, DRY_RUN])
        .arg(operands("TOKEN", "The token to create [default: a random one]"))
        .example("Print the command that joins a worker", "token create --print-join-command")
        .example(
            "Create a token that lasts one hour",
            "token create --ttl 1h --description 'rack 4'",
        )
}

pub async fn run(invocation: &Invocation) -> Result<()> {
    let certificate_key = invocation.arguments.parsed::<CertificateKey>(CERTIFICATE_KEY)?;
    if certificate_key.is_some() && !invocation.arguments.is_on(PRINT_JOIN_COMMAND) {
        bail!(
            Failure::new(Code::Usage, "--certificate-key only goes into a join command")
                .next_step("add --print-join-command")
        );
    }
    let mut sources = invocation.sources(BINDINGS)?;
    sources.accept_any_release();
    if let Some(token) = invocation.arguments.operands().pop() {
        sources.flag(Kind::Init, "bootstrapTokens[0].token", "the TOKEN argument", token);
    }
    // Only the tokens matter here, and a label would need the network.
    sources.flag(
        Kind::Cluster,
        "kubernetesVersion",
        "",
        requested_version::default(&invocation.host).await.to_string(),
    );
    let init = sources.init()?.accept(&invocation.events).init;
    token::check_requests(&invocation.host, &init)?;
    let join = JoinRequest { program: invocation.program, certificate_key };
    let join = invocation.arguments.is_on(PRINT_JOIN_COMMAND).then_some(&join);
    let connection = connect(invocation).await?;
    for request in &init.bootstrap_tokens {
        connection.create(request, join).await?;
    }
    Ok(())
}
