//! Whether a node that has credentials already has them for the cluster it is told to join.

use anyhow::Result;

use super::by_file;
use crate::config::JoinConfiguration;
use crate::io::host::Host;
use crate::io::kube::{Http, Kubeconfig, Trust, UnreachableKind};
use crate::pki::Certificate;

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
