//! Reaching etcd's members over gRPC, with a client certificate.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use prost::Message;
use tonic::Request;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};

use super::connections::Connections;
use super::data::StoredData;
use super::{Credentials, Member};
use crate::components::static_pods::{self, Component};
use crate::config::ExternalEtcd;
use crate::io::grpc;
use crate::io::host::{Host, paths};
use crate::io::tls::require_pair;

/// For a call that a member answers from its memory.
pub(super) const QUICK: Duration = Duration::from_secs(3);
const CERTIFICATES_VOLUME: &str = "etcd-certs";

#[derive(Default)]
pub struct Etcd {
    tls: ClientTlsConfig,
    /// `None` for an external etcd, whose peer ports are not ours to ask.
    pub(super) credentials: Option<Credentials>,
    pub(super) external: Option<ExternalAccess>,
    /// The client URLs to start from. The member list names the others.
    pub(super) seeds: Vec<String>,
    pub(super) own: OwnMember,
    connections: Connections,
}

/// All PEM.
pub(super) struct ExternalAccess {
    pub ca: Option<Vec<u8>>,
    /// A certificate and its key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl ExternalAccess {
    pub fn read(host: &Host, etcd: &ExternalEtcd) -> Result<Self> {
        let ca = etcd.ca_file.as_ref().map(|file| host.require(file)).transpose()?;
        let (Some(certificate_file), Some(key_file)) = (&etcd.cert_file, &etcd.key_file) else {
            return Ok(Self { ca, identity: None });
        };
        let (certificate, key) = (host.require(certificate_file)?, host.require(key_file)?);
        require_pair(&certificate, &key)
            .with_context(|| format!("cannot use {}", certificate_file.display()))?;
        Ok(Self { ca, identity: Some((certificate, key)) })
    }
}

/// What tells this node's member from the others.
#[derive(Default)]
pub(super) struct OwnMember {
    pub data: Option<StoredData>,
    pub peer_url: Option<String>,
    pub addresses: Vec<IpAddr>,
}

impl Etcd {
    /// This node's stacked etcd, as its manifest describes it. Nothing is sent until the first call.
    pub fn on_this_node(host: &Host) -> Result<Option<Self>> {
        let Some(manifest) = static_pods::read(host, Component::Etcd)? else { return Ok(None) };
        // An operator's own etcd may have a manifest of the same name.
        let Some(etcd_certificates) = static_pods::host_path(&manifest, CERTIFICATES_VOLUME) else {
            return Ok(None);
        };
        let first_url = |flag| {
            let urls =
                static_pods::flag_value(&manifest, flag).and_then(|urls| urls.split(',').next());
            let path = Component::Etcd.manifest_path();
            urls.map(String::from).with_context(|| format!("{} has no --{flag}", path.display()))
        };
        let certificates = etcd_certificates.parent().unwrap_or(Path::new(paths::PKI));
        let etcd = Self::stacked(host, certificates)?
            .also_at([first_url("advertise-client-urls")?])
            .with_peer_url(first_url("initial-advertise-peer-urls")?);
        Ok(Some(match static_pods::data_directory(&manifest) {
            Some(directory) => etcd.with_data(host, directory.as_ref()),
            None => etcd,
        }))
    }

    /// The stacked etcd, for a node whose own member may be down, or have lost its manifest.
    /// `announced` are client URLs that the cluster names.
    pub fn through_any_member(
        host: &Host,
        certificates: &Path,
        data_directory: &Path,
        announced: Vec<String>,
    ) -> Result<Self> {
        let mut etcd = match Self::on_this_node(host)? {
            Some(etcd) => etcd,
            None => Self::stacked(host, certificates)?.with_data(host, data_directory),
        };
        etcd.own.addresses = host.addresses()?;
        let stored = etcd.own.data.iter().flat_map(|data| &data.members);
        let stored: Vec<_> = stored.flat_map(|member| member.client_urls.clone()).collect();
        Ok(etcd.also_at(stored).also_at(announced))
    }

    /// With this node's client certificate, and as yet no member to ask.
    pub fn stacked(host: &Host, certificates: &Path) -> Result<Self> {
        let read = |name: &str| host.require(certificates.join("etcd").join(name));
        Credentials::from_files(read).map(Self::with_credentials)
    }

    pub fn with_credentials(credentials: Credentials) -> Self {
        let tls = ClientTlsConfig::new()
            .ca_certificate(Certificate::from_pem(&credentials.ca))
            .identity(Identity::from_pem(&credentials.certificate, &credentials.key));
        Self { tls, credentials: Some(credentials), ..Self::default() }
    }

    /// Whether this node's member lets that client in. Fails if it cannot be asked.
    pub async fn admits(&self, credentials: Credentials) -> Result<bool> {
        let as_client = Self::with_credentials(credentials).also_at(self.seeds.clone());
        let Err(error) = as_client.own_status().await else { return Ok(true) };
        // gRPC reports a refused certificate like any broken connection.
        match as_client.credentials.as_ref().zip(self.seeds.first()) {
            Some((credentials, url)) if credentials.are_refused_at(url).await => Ok(false),
            _ => Err(error),
        }
    }

    /// Also asks at these client URLs who the members are.
    pub fn also_at(mut self, urls: impl IntoIterator<Item = String>) -> Self {
        for url in urls {
            if !self.seeds.contains(&url) {
                self.seeds.push(url);
            }
        }
        self
    }

    /// Where this node's member meets its peers, or is going to.
    pub fn with_peer_url(mut self, url: String) -> Self {
        self.own.peer_url = Some(url);
        self
    }

    /// Takes the member whose data is in `directory` for this node's, and only its cluster for ours.
    pub fn with_data(mut self, host: &Host, directory: &Path) -> Self {
        self.own.data = StoredData::read(host, directory);
        self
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
        let servers = flag("etcd-servers").unwrap_or_default();
        let external = ExternalEtcd {
            endpoints: servers.split(',').map(String::from).collect(),
            http_endpoints: Vec::new(),
            ca_file: flag("etcd-cafile").map(Into::into),
            cert_file: flag("etcd-certfile").map(Into::into),
            key_file: flag("etcd-keyfile").map(Into::into),
        };
        Self::external(host, &external).map(Some)
    }

    /// An etcd that the operator runs, reached as the API server reaches it.
    pub fn external(host: &Host, etcd: &ExternalEtcd) -> Result<Self> {
        let access = ExternalAccess::read(host, etcd)?;
        let mut tls = ClientTlsConfig::new();
        if let Some(ca) = &access.ca {
            tls = tls.ca_certificate(Certificate::from_pem(ca));
        }
        if let Some((certificate, key)) = &access.identity {
            tls = tls.identity(Identity::from_pem(certificate, key));
        }
        Ok(Self { tls, external: Some(access), seeds: etcd.endpoints.clone(), ..Self::default() })
    }

    /// As this node's data has them, so that no member needs to answer.
    pub fn addresses_of_others(&self) -> Vec<IpAddr> {
        let members = self.own.data.iter().flat_map(|data| &data.members);
        members.filter(|it| !self.is_local(it)).flat_map(Member::addresses).collect()
    }

    pub fn is_stacked(&self) -> bool {
        self.credentials.is_some()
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
        let channel = self.connections.get(url).map_or_else(|| self.channel(url), Ok)?;
        let answer = grpc::unary(&channel, path, Request::new(message), limit).await?;
        self.connections.keep(url, channel);
        Ok(answer)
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
