//! The `show-join-command` phase.

use anyhow::Result;
use serde_json::{Value, json};

use super::Init;
use super::bootstrap_token::public_identity;
use crate::cluster::tokens::{self, JoinCommand, Role};
use crate::config::{CertificateKey, Token};
use crate::io::kube::{Http, Kubeconfig, Trust};
use crate::node::record::Record;
use crate::pki::KubeconfigFile;
use crate::workflow::{Context, Phase};

// Playbooks search for these words, and count the lines from there to a command.
const SUCCESS_MARKER: &str = "Your Kubernetes control-plane has initialized successfully!";
const WORKER_MARKER: &str =
    "Then you can join any number of worker nodes by running the following on each as root:";
const CONTROL_PLANE_MARKER: &str = "You can now join any number of control-plane nodes";

pub fn phase() -> Phase<Init> {
    Phase::new("show-join-command", "Print how to use the cluster and how to join nodes to it", run)
}

async fn run(context: &Context<Init>) -> Result<()> {
    if context.input.config.cluster.control_plane_endpoint.is_some() && !context.host.is_dry_run() {
        let (server, ca) = public_identity(context)?;
        check_endpoint(context, &server, &ca).await?;
    }
    print(context, &report(context)?)
}

/// Gives programs the join command and its parts, and returns it.
pub(super) fn report(context: &Context<Init>) -> Result<JoinCommand> {
    let (options, (server, ca)) = (&context.input.options, public_identity(context)?);
    let token = known_token(context)?;
    if token.is_none() {
        let program = options.program;
        context.events.note(format!("there is no token yet; `{program} token create` makes one"));
    }
    let withhold_token = options.withhold_token || context.host.is_dry_run() || token.is_none();
    let token = token.map_or_else(tokens::generate, Ok)?;
    let command =
        JoinCommand::new(options.program, &Kubeconfig::cluster_info(&server, &ca), token)?;
    let command = JoinCommand {
        withhold_token,
        certificate_key: context.input.certificate_key.take(),
        withhold_certificate_key: options.withhold_certificate_key || context.host.is_dry_run(),
        ..command
    };

    context.events.facts(facts(context, &command)?);
    Ok(command)
}

fn print(context: &Context<Init>, command: &JoinCommand) -> Result<()> {
    let admin = context.kubeconfig_path(KubeconfigFile::Admin);
    let admin = shlex::try_quote(&admin.to_string_lossy())?.into_owned();
    let headline =
        if context.host.is_dry_run() { "The dry run is complete." } else { SUCCESS_MARKER };
    context.events.reveal(format!(
        "\n{headline}\n\nTo start using your cluster as root:\n\n  export KUBECONFIG={admin}\n\n\
         Or as another user:\n\n  mkdir -p $HOME/.kube\n  sudo cp -i {admin} $HOME/.kube/config\n  \
         sudo chown $(id -u):$(id -g) $HOME/.kube/config\n\n\
         Nodes become Ready once they have a Pod network (CNI).\n\n\
         {}{WORKER_MARKER}\n\n{}",
        control_plane_section(context, command),
        command.multi_line(Role::Worker)
    ));
    Ok(())
}

/// What is withheld from the text is null here, as is a command that would need it.
fn facts(context: &Context<Init>, command: &JoinCommand) -> Result<Value> {
    let cluster = &context.input.config.cluster;
    let shown = Some(command).filter(|command| !command.withhold_token);
    let key = command.certificate_key.as_ref().filter(|_| !command.withhold_certificate_key);
    let is_whole = |_: &&JoinCommand| {
        cluster.control_plane_endpoint.is_some()
            && key.is_some() == command.certificate_key.is_some()
    };
    let issued = Record::load(&context.host)?
        .tokens
        .into_iter()
        .find(|issued| issued.token == command.token);
    Ok(json!({
        "kubeconfig": context.kubeconfig_path(KubeconfigFile::Admin).to_string_lossy(),
        "endpoint": command.endpoint,
        "token": shown.map(|command| command.token.reveal()),
        "tokenExpires": issued.and_then(|issued| issued.expires),
        "caCertHash": command.pins.first(),
        "certificateKey": key.map(CertificateKey::reveal),
        "workerJoinCommand": shown.map(|command| command.one_line(Role::Worker).trim_end().to_owned()),
        "controlPlaneJoinCommand": shown.filter(is_whole).map(|command| command.one_line(Role::ControlPlane).trim_end().to_owned()),
    }))
}

/// Only a cluster with a shared endpoint can have more control-plane nodes.
fn control_plane_section(context: &Context<Init>, command: &JoinCommand) -> String {
    if context.input.config.cluster.control_plane_endpoint.is_none() {
        return String::new();
    }
    let upload = format!("`{} init phase upload-certs --upload-certs`", command.program);
    // Scripts take the word after the key's flag, so that flag appears only with a key.
    let (how, advice) = match command.certificate_key {
        Some(_) => (
            "running the following command on each as root:",
            format!(
                "The key opens the cluster's CAs, so keep it secret. It works for two hours;\nafter that, {upload} prints another."
            ),
        ),
        None => (
            "by copying certificate authorities\nand sa.key and sa.pub to each, and then running this there as root:",
            format!("To spare the copying, {upload}\nprints a key with which a node fetches them."),
        ),
    };
    let command = command.multi_line(Role::ControlPlane);
    format!("{CONTROL_PLANE_MARKER} {how}\n\n  {command}\n\n{advice}\n\n")
}

fn known_token(context: &Context<Init>) -> Result<Option<Token>> {
    let configured =
        context.input.config.init.bootstrap_tokens.first().and_then(|first| first.token.clone());
    let recorded = Record::load(&context.host)?.tokens.into_iter().next();
    let recorded = recorded
        .filter(|issued| issued.expires.is_none_or(|expiry| expiry > jiff::Timestamp::now()));
    let id = configured.as_ref().map(Token::id);
    let recorded = recorded.filter(|issued| id.is_none() || issued.configured.as_deref() == id);
    Ok(context.input.join_token.take().or(recorded.map(|issued| issued.token)).or(configured))
}

/// init itself never needs the shared endpoint, but every node that joins will.
async fn check_endpoint(context: &Context<Init>, server: &str, ca: &[u8]) -> Result<()> {
    if let Err(unreachable) = Http::new(server, Trust::Ca(ca.to_vec()))?.get("/livez").await {
        let local = context.input.config.init.local_api_endpoint.endpoint();
        context.events.warn(
            "endpoint-unreachable",
            format!(
                "controlPlaneEndpoint does not lead to this cluster yet: {unreachable}.\n\
                 Joins, kube-proxy and admin.conf need it: point its load balancer, virtual IP or DNS name at {local}."
            ),
        );
    }
    Ok(())
}
