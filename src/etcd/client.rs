//! Reaching etcd's members over gRPC, with a client certificate.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use prost::Message;
use tonic::Request;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};

use super::PeerAccess;
use crate::config::ExternalEtcd;
use crate::grpc;
use crate::host::{Host, paths};
use crate::static_pods::{self, Component};

/// For a call that a member answers from its memory.
pub(super) const QUICK: Duration = Duration::from_secs(3);
const CERTIFICATES_VOLUME: &str = "etcd-certs";

pub struct Etcd {
    tls: ClientTlsConfig,
    /// The client URLs to start from. The member list names the others.
    pub(super) seeds: Vec<String>,
    /// Where this node's own member meets its peers.
    pub(super) local_peer_url: Option<String>,
}

impl Etcd {
    /// This node's stacked etcd, as its manifest describes it. Nothing is sent until the first call.
    pub fn on_this_node(host: &Host) -> Result<Option<Self>> {
        let Some(manifest) = static_pods::read(host, Component::Etcd)? else { return Ok(None) };
        // An operator's own etcd may have a manifest of the same name.
        let Some(folder) = static_pods::host_path(&manifest, CERTIFICATES_VOLUME) else {
            return Ok(None);
        };
        let first_url = |flag| {
            let urls =
                static_pods::flag_value(&manifest, flag).and_then(|urls| urls.split(',').next());
            let path = Component::Etcd.manifest_path();
            urls.map(String::from).with_context(|| format!("{} has no --{flag}", path.display()))
        };
        let certificates = folder.parent().unwrap_or(Path::new(paths::PKI));
        let (client, peer) =
            (first_url("advertise-client-urls")?, first_url("initial-advertise-peer-urls")?);
        Self::stacked(host, certificates, vec![client], peer).map(Some)
    }

    /// The stacked etcd that serves at `seeds`, for a node that may not be a member yet.
    pub fn stacked(
        host: &Host,
        certificates: &Path,
        seeds: Vec<String>,
        local_peer_url: String,
    ) -> Result<Self> {
        let files =
            PeerAccess::from_files(|name| host.require(certificates.join("etcd").join(name)))?;
        let identity = Identity::from_pem(files.certificate, files.key);
        let tls = ClientTlsConfig::new()
            .ca_certificate(Certificate::from_pem(files.ca))
            .identity(identity);
        Ok(Self { tls, seeds, local_peer_url: Some(local_peer_url) })
    }

    /// The etcd that this node's API server uses, stacked or not. `None` on a worker.
    pub fn of_this_control_plane(host: &Host) -> Result<Option<Self>> {
        if let Some(stacked) = Self::on_this_node(host)? {
            return Ok(Some(stacked));
        }
        let Some(manifest) = static_pods::read(host, Component::ApiServer)? else {
            return Ok(None);
        };
        let flag = |name| static_pods::flag_value(&manifest, name);
        let external = ExternalEtcd {
            endpoints: flag("etcd-servers")
                .unwrap_or_default()
                .split(',')
                .map(String::from)
                .collect(),
            http_endpoints: Vec::new(),
            ca_file: flag("etcd-cafile").map(Into::into),
            cert_file: flag("etcd-certfile").map(Into::into),
            key_file: flag("etcd-keyfile").map(Into::into),
        };
        Self::external(host, &external).map(Some)
    }

    /// An etcd that the operator runs, reached as the API server reaches it.
    pub fn external(host: &Host, etcd: &ExternalEtcd) -> Result<Self> {
        let mut tls = ClientTlsConfig::new();
        if let Some(ca) = &etcd.ca_file {
            tls = tls.ca_certificate(Certificate::from_pem(host.require(ca)?));
        }
        if let (Some(certificate), Some(key)) = (&etcd.cert_file, &etcd.key_file) {
            tls = tls.identity(Identity::from_pem(host.require(certificate)?, host.require(key)?));
        }
        Ok(Self { tls, seeds: etcd.endpoints.clone(), local_peer_url: None })
    }

    /// Where this node's own member meets its peers.
    pub fn peer_url(&self) -> Option<&str> {
        self.local_peer_url.as_deref()
    }

    pub(super) fn channel(&self, url: &str) -> Result<Channel> {
        let mut endpoint = Endpoint::from_shared(url.to_owned())?.connect_timeout(QUICK);
        if url.starts_with("https:") {
            endpoint =
                endpoint.tls_config(self.tls.clone()).context("cannot use etcd's certificates")?;
        }
        Ok(endpoint.connect_lazy())
    }

    pub(super) async fn call<Answer: Message + Default + 'static>(
        &self,
        url: &str,
        method: &str,
        message: impl Message + 'static,
        limit: Duration,
    ) -> Result<Answer> {
        let path = format!("/etcdserverpb.{method}");
        grpc::unary(&self.channel(url)?, path, Request::new(message), limit).await
    }
}

/// Asks at every URL at once, so that a dead one costs no time, and takes the first answer.
pub(super) async fn first_answer<T>(
    urls: &[String],
    ask: impl AsyncFn(&str) -> Result<T>,
) -> Result<T> {
    use futures::StreamExt;

    let asked =
        urls.iter().map(async |url| ask(url).await.map_err(|error| format!("{url}: {error:#}")));
    let mut answers: futures::stream::FuturesUnordered<_> = asked.collect();
    let mut failures = Vec::new();
    while let Some(answer) = answers.next().await {
        match answer {
            Ok(answer) => return Ok(answer),
            Err(failure) => failures.push(failure),
        }
    }
    failures.sort();
    Err(if urls.is_empty() {
        anyhow!("it has never started")
    } else {
        anyhow!(failures.join("; "))
    })
}
