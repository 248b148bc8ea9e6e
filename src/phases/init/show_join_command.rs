//! The `show-join-command` phase.

use anyhow::Result;

use super::Init;
use super::bootstrap_token::public_identity;
use super::result::Instructions;
use crate::cluster::tokens::{self, JoinCommand};
use crate::config::Role;
use crate::config::{CertificateKey, Token};
use crate::io::kube::{Http, Kubeconfig, Trust};
use crate::node::record::Record;
use crate::pki::KubeconfigFile;
use crate::workflow::Context;

pub async fn run(context: &Context<Init>) -> Result<()> {
    let has_shared_endpoint = context.input.config.cluster.control_plane_endpoint.is_some();
    let is_dry_run = context.host.is_dry_run();
    if has_shared_endpoint && !is_dry_run {
        let (server, ca) = public_identity(context)?;
        check_endpoint(context, &server, &ca).await?;
    }
    let command = report(context)?;
    context.result().instructions = Some(Instructions { command, has_shared_endpoint, is_dry_run });
    Ok(())
}

/// Gives programs the join command and its parts, and returns it.
pub(super) fn report(context: &Context<Init>) -> Result<JoinCommand> {
    let (options, (server, ca)) = (&context.input.options, public_identity(context)?);
    let token = known_token(context)?;
    if token.is_none() {
        let program = options.program;
        context.events.note(format!("there is no token yet; `{program} token create` makes one"));
    }
    let withhold_token = !context.shows_token() || token.is_none();
    let token = token.map_or_else(tokens::generate, Ok)?;
    let command =
        JoinCommand::new(options.program, &Kubeconfig::cluster_info(&server, &ca), token)?;
    let command = JoinCommand {
        withhold_token,
        certificate_key: context.input.certificate_key.take(),
        withhold_certificate_key: !context.shows_certificate_key(),
        ..command
    };

    fill_result(context, &command)?;
    Ok(command)
}

fn fill_result(context: &Context<Init>, command: &JoinCommand) -> Result<()> {
    let issued = Record::load(&context.host)?.tokens;
    let issued = issued.iter().find(|issued| issued.token == command.token);
    let key = command.certificate_key.as_ref();
    let is_key_withheld = key.is_some() && command.withhold_certificate_key;

    let mut result = context.result();
    result.kubeconfig = Some(context.kubeconfig_path(KubeconfigFile::Admin).display().to_string());
    result.endpoint = Some(command.endpoint.clone());
    result.token_expires = issued.and_then(|issued| issued.expires);
    result.ca_cert_hash = command.pins.first().copied();
    result.certificate_key = key.filter(|_| !is_key_withheld).map(CertificateKey::reveal);
    if command.withhold_token {
        return Ok(());
    }
    let line = |role| command.one_line(role).trim_end().to_owned();
    result.token = Some(command.token.reveal());
    result.worker_join_command = Some(line(Role::Worker));
    if context.input.config.cluster.control_plane_endpoint.is_some() && !is_key_withheld {
        result.control_plane_join_command = Some(line(Role::ControlPlane));
    }
    Ok(())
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
