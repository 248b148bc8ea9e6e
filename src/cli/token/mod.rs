//! `token`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Command;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Invocation;
use super::configuration::Binding;
use super::flag::{self, Flag, group, operands};
use super::flags::{ALLOW_UNKNOWN_FIELDS, CERTIFICATE_KEY, CONFIG, IGNORE_PREFLIGHT_ERRORS};
use super::output::{self, Document};
use super::table::{remaining, table};
use crate::cluster::discovery::cluster_info;
use crate::cluster::tokens::{self, JoinCommand, Role, StoredToken};
use crate::config::{CertificateKey, Kind, Timeouts};
use crate::io::host::paths;
use crate::io::kube::{Cluster, Kubeconfig};
use crate::node::preflight::Checks;
use crate::report::error::{Code, Failure};

const KUBECONFIG: Flag = Flag::one(
    "kubeconfig",
    "FILE",
    "Reach the cluster with this file [default: $KUBECONFIG, ~/.kube/config, /etc/kubernetes/admin.conf]",
);
const DRY_RUN: Flag = Flag::switch("dry-run", "Change nothing: show what would be sent");
const TTL: Flag =
    Flag::one("ttl", "DURATION", "How long the token lasts; 0 is for ever [default: 24h]");
const DESCRIPTION: Flag = Flag::one("description", "TEXT", "What the token is for");
const USAGES: Flag =
    Flag::many("usages", "USAGES", "signing, authentication, or both [default: both]");
const GROUPS: Flag = Flag::many(
    "groups",
    "GROUPS",
    "The bearer's groups [default: system:bootstrappers:kubeadm:default-node-token]",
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
    let create = [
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
    let members = [
        flag::command("create", "Create a token in the cluster and print it", &create)
            .arg(operands("TOKEN", "The token to create [default: a random one]")),
        flag::command("list", "List the cluster's tokens", &output::FLAGS),
        flag::command("delete", "Delete tokens", &[])
            .arg(operands("TOKEN", "Tokens, or only their ids").num_args(1..).required(true)),
        flag::command("generate", "Print a random token without creating it", &[]),
    ];
    group(
        "token",
        "Manage the tokens that nodes join with",
        members.map(|member| match member.get_name() {
            "generate" => member.args([KUBECONFIG.without_effect(), DRY_RUN]),
            _ => member.args([KUBECONFIG, DRY_RUN]),
        }),
    )
    .args([KUBECONFIG, DRY_RUN])
}

pub async fn run(invocation: &Invocation, verb: &str) -> Result<()> {
    match verb {
        "create" => create(invocation).await,
        "list" => list(invocation).await,
        "delete" => delete(invocation).await,
        _ => tokens::generate().map(|token| invocation.events.output(token.reveal())),
    }
}

async fn create(invocation: &Invocation) -> Result<()> {
    let certificate_key = invocation.arguments.parsed::<CertificateKey>(CERTIFICATE_KEY)?;
    if certificate_key.is_some() && !invocation.arguments.is_on(PRINT_JOIN_COMMAND) {
        bail!(
            Failure::new(Code::Usage, "--certificate-key only goes into a join command")
                .next_step("add --print-join-command")
        );
    }
    let role = if certificate_key.is_some() { Role::ControlPlane } else { Role::Worker };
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
        invocation.default_version().await.to_string(),
    );
    let init = invocation.accept(sources.init())?.init;
    let requests = init.bootstrap_tokens;
    let mut checks = Checks::new(&invocation.host, &init.node_registration.ignore_preflight_errors);
    checks.tokens(&requests);
    checks.finish()?;
    if requests.is_empty() {
        bail!(Failure::new(
            Code::InvalidConfiguration,
            "bootstrapTokens is empty, so there is no token to create"
        ));
    }
    let (kubeconfig, cluster) = connect(invocation).await?;
    for request in &requests {
        let stored = tokens::create(&cluster, request).await?;
        // Only a head start on the controller manager, which signs it too.
        if stored.signs()
            && !cluster.is_dry_run()
            && let Err(error) = cluster_info::sign(&cluster, &stored.token).await
        {
            invocation.events.detail(format!("{error:#}"));
        }
        if invocation.arguments.is_on(PRINT_JOIN_COMMAND) {
            let command = JoinCommand::new(invocation.program, &kubeconfig, stored.token)?;
            invocation.events.reveal(
                JoinCommand {
                    withhold_token: cluster.is_dry_run(),
                    certificate_key: certificate_key.clone(),
                    withhold_certificate_key: cluster.is_dry_run(),
                    ..command
                }
                .one_line(role),
            );
        } else if !cluster.is_dry_run() {
            invocation.events.output(stored.token.reveal());
        }
    }
    Ok(())
}

async fn list(invocation: &Invocation) -> Result<()> {
    let format = invocation.format()?;
    let (stored, now) = (tokens::list(&connect(invocation).await?.1).await?, Timestamp::now());
    let or_none = |text: String| if text.is_empty() { "<none>".to_owned() } else { text };
    let row = |entry: &StoredToken| {
        [
            entry.token.reveal(),
            entry.expires.map_or("<forever>".to_owned(), |expiry| remaining(expiry, now)),
            entry.expires.map_or("<never>".to_owned(), |expiry| format!("{expiry:.0}")),
            or_none(entry.usages.join(",")),
            or_none(entry.description.replace(char::is_control, " ")),
            or_none(entry.groups.join(",")),
        ]
    };
    let header = ["TOKEN", "TTL", "EXPIRES", "USAGES", "DESCRIPTION", "EXTRA GROUPS"];
    // Scripts count lines, and kubeadm prints no header over nothing.
    let text =
        || if stored.is_empty() { String::new() } else { table(header, stored.iter().map(row)) };
    invocation.print(&format, &stored.iter().map(document).collect::<Vec<_>>(), text)
}

fn document(entry: &StoredToken) -> Document<serde_json::Map<String, Value>> {
    let fields = [
        ("token", json!(entry.token.reveal())),
        ("description", json!(entry.description)),
        ("expires", json!(entry.expires.map(|expiry| format!("{expiry:.0}")))),
        ("usages", json!(entry.usages)),
        ("groups", json!(entry.groups)),
    ];
    let empty = [Value::Null, json!(""), json!([])];
    let given = fields.into_iter().filter(|(_, value)| !empty.contains(value));
    Document::new("BootstrapToken", given.map(|(name, value)| (name.to_owned(), value)).collect())
}

async fn delete(invocation: &Invocation) -> Result<()> {
    let operands = invocation.arguments.operands();
    let ids = operands.iter().map(|text| tokens::id_of(text)).collect::<Result<Vec<_>>>()?;
    let (_, cluster) = connect(invocation).await?;
    for id in ids {
        tokens::delete(&cluster, id).await?;
        if !cluster.is_dry_run() {
            invocation.events.output(format!("bootstrap token {id:?} deleted"));
        }
    }
    Ok(())
}

async fn connect(invocation: &Invocation) -> Result<(Kubeconfig, Cluster)> {
    let path =
        invocation.arguments.path(KUBECONFIG).unwrap_or_else(|| default_kubeconfig(invocation));
    let missing = || {
        Failure::new(Code::Failed, format!("{} does not exist", path.display()))
            .next_step("run this on a control-plane node, or pass --kubeconfig")
    };
    let kubeconfig = invocation.host.kubeconfig(&path)?.ok_or_else(missing)?;
    if path == Path::new(paths::ADMIN_KUBECONFIG) {
        crate::etcd::require_quorum(&invocation.host).await?;
    }
    let cluster =
        invocation.host.connect(&kubeconfig, Timeouts::default().kubernetes_api_call).await?;
    Ok((kubeconfig, if invocation.arguments.is_on(DRY_RUN) { cluster.dry_run() } else { cluster }))
}

fn default_kubeconfig(invocation: &Invocation) -> PathBuf {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let mut candidates: Vec<_> =
        std::env::split_paths(&listed).filter(|path| path != Path::new("")).collect();
    // A mistyped KUBECONFIG must not lead to some other cluster.
    if candidates.is_empty() {
        candidates
            .extend(std::env::var_os("HOME").map(|home| Path::new(&home).join(".kube/config")));
        candidates.push(paths::ADMIN_KUBECONFIG.into());
    }
    let found = candidates.iter().find(|path| invocation.host.exists(path));
    found.or(candidates.last()).cloned().unwrap_or_default()
}
