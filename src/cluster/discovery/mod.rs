//! How a joining node finds its cluster and comes to trust it.

mod by_file;
mod by_token;
pub mod cluster_info;
mod grace;
mod signature;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;

use crate::config::JoinConfiguration;
use crate::io::host::Host;
use crate::io::kube::{Http, Kubeconfig, Trust, Unreachable, UnreachableKind};
use crate::io::wait::PollResult;
use crate::pki::Certificate;
use crate::report::error::{Code, Failure};
use grace::Grace;

/// Long enough for the controller manager to sign with a token that was only just created.
const NEW_TOKEN_GRACE: Duration = Duration::from_secs(20);
const UNREACHABLE_STEP: &str = "check the address and port, that init has finished there, and that no \
                                firewall or proxy is in the way";

/// The verified server and CA, with the credentials for the kubelet's TLS bootstrap.
/// A timeout that the user chose also holds for a token that is not known yet.
pub async fn discover(
    host: &Host,
    join: &JoinConfiguration,
    timeout_was_set: bool,
) -> Result<Kubeconfig> {
    let grace = Grace::new(host.events(), (!timeout_was_set).then_some(NEW_TOKEN_GRACE));
    let timeout = join.timeouts.discovery.into();
    let tls_token = join.discovery.tls_bootstrap_token.as_ref();
    match (&join.discovery.file, &join.discovery.bootstrap_token) {
        (Some(file), None) => {
            by_file::discover(host, &file.kube_config_path, tls_token, timeout, grace).await
        }
        (None, Some(settings)) => {
            let tls_token = tls_token.unwrap_or(&settings.token);
            by_token::discover(host.events(), settings, tls_token, timeout, grace).await
        }
        _ => bail!(Failure::new(Code::Usage, "discovery takes either a token or a file")),
    }
}

fn refusal(message: impl Display, next_step: impl Display) -> Failure {
    Failure::new(Code::Discovery, message).next_step(next_step)
}

fn read_ca(pem: &[u8], origin: &str) -> Result<Vec<Certificate>, Failure> {
    Certificate::parse_bundle(pem).map_err(|fault| {
        refusal(format!("cannot use the CA of {origin}: {fault}"), "give it the cluster's ca.crt")
    })
}

/// TLS would fail anyway, with a message that blames the server.
fn check_clock(bundle: &[Certificate]) -> Result<(), Failure> {
    let now = Timestamp::now();
    let faults: Option<Vec<_>> = bundle.iter().map(|ca| ca.invalid_at(now)).collect();
    match faults.as_deref() {
        Some([fault, ..]) => Err(refusal(
            format!("the cluster's CA {fault}, and this host's clock says {now:.0}"),
            "set the clock, here or on the control plane, and keep it right with NTP",
        )),
        _ => Ok(()),
    }
}

/// The kubelet will send its credentials to this server, so it has to be one that can be verified.
fn verifiable_server(kubeconfig: &Kubeconfig) -> Result<&str> {
    let (server, origin) = (kubeconfig.server()?, kubeconfig.origin());
    if !server.starts_with("https://") {
        let message = format!("the server of {origin} is not an https URL");
        bail!(refusal(message, "credentials are sent only over TLS; correct the server"));
    }
    Ok(server)
}

/// An outage may pass; a certificate that does not verify will not.
fn pending_unless_untrusted<T>(error: Unreachable) -> Result<PollResult<T>> {
    if error.kind == UnreachableKind::Tls {
        bail!(refusal(
            error,
            "check this host's clock, and that the server's certificate comes from the expected \
             CA and names this address (apiServer.certSANs)"
        ));
    }
    pending_unless_oversize(error)
}

fn pending_unless_oversize<T>(error: Unreachable) -> Result<PollResult<T>> {
    if error.kind == UnreachableKind::Oversize {
        bail!(refusal(error, "check that this is the right address and port"));
    }
    Ok(PollResult::pending(error))
}

/// Whether a node that has credentials already has them for the cluster it is told to join.
/// Needs no token, since the one that the node joined with may have expired since.
pub async fn leads_to(host: &Host, join: &JoinConfiguration, own: &Kubeconfig) -> Result<bool> {
    let Some(own_ca) = own.ca()? else { return Ok(false) };
    let (wanted, server) = match (&join.discovery.bootstrap_token, &join.discovery.file) {
        (Some(token), _) => (token.ca_cert_hashes.clone(), token.api_server_endpoint.url()),
        (None, Some(file)) => {
            let given =
                by_file::load(host, &file.kube_config_path, join.timeouts.discovery.into()).await?;
            let pins = given.ca()?.as_deref().map(Certificate::pins).unwrap_or_default();
            (pins, given.server()?.to_owned())
        }
        // A phase run alone, with no word about the cluster, means the one that the node is in.
        (None, None) => return Ok(true),
    };
    if !wanted.is_empty() {
        return Ok(Certificate::pins(&own_ca).iter().any(|pin| wanted.contains(pin)));
    }
    match Http::new(&server, Trust::Ca(own_ca))?.get("/livez").await {
        Ok(_) => Ok(true),
        Err(error) if error.kind == UnreachableKind::Tls => Ok(false),
        Err(error) => Err(error.into()),
    }
}
