//! Asking members at their peer port, which answers even when a member has no quorum to start with.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Member, Probe};
use crate::io::kube::{Http, Trust, UnreachableKind};
use crate::io::tls::require_pair;

const TIMEOUT: Duration = Duration::from_secs(3);
const CLIENT_PORT: u16 = 2379;

/// A member as etcd's peer port lists it, and as an archive does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    #[serde(default)]
    pub name: String,
    #[serde(rename = "peerURLs")]
    pub urls: Vec<String>,
}

impl From<Peer> for Member {
    /// It is taken to serve clients at the usual port.
    fn from(Peer { name, urls }: Peer) -> Self {
        let client_url = |peer_url: &String| {
            let url = Url::parse(peer_url).ok()?;
            Some(format!("{}://{}:{CLIENT_PORT}", url.scheme(), url.host_str()?))
        };
        let client_urls = urls.iter().filter_map(client_url).collect();
        Self { name, client_urls, peer_urls: urls, ..Self::default() }
    }
}

impl Member {
    /// Those that its peer URLs spell out.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        let address =
            |url: &String| Url::parse(url).ok()?.host_str()?.trim_matches(['[', ']']).parse().ok();
        self.peer_urls.iter().filter_map(address)
    }
}

/// etcd's CA, and a client certificate and key that it has signed. All are PEM.
pub struct Credentials {
    pub(super) ca: Vec<u8>,
    pub(super) certificate: Vec<u8>,
    pub(super) key: Vec<u8>,
}

impl Credentials {
    pub fn new(ca: Vec<u8>, certificate: Vec<u8>, key: Vec<u8>) -> Self {
        Self { ca, certificate, key }
    }

    /// `read` gives a file of the `etcd` directory among the certificates.
    pub fn from_files(read: impl Fn(&str) -> Result<Vec<u8>>) -> Result<Self> {
        let ca = read("ca.crt")?;
        let (certificate, key) = (read("healthcheck-client.crt")?, read("healthcheck-client.key")?);
        require_pair(&certificate, &key).context("cannot use etcd/healthcheck-client.crt")?;
        Ok(Self { ca, certificate, key })
    }

    /// All members, as the one at `url` knows them.
    pub(super) async fn members(&self, url: &str) -> Result<Vec<Peer>> {
        Ok(serde_json::from_slice(&self.get(url, "/members").await?)?)
    }

    pub(super) async fn get(&self, url: &str, path: &str) -> Result<Vec<u8>> {
        let answer = tokio::time::timeout(TIMEOUT, self.client(url)?.get(path)).await??;
        ensure!(answer.status == 200, "{url} answers {}", answer.status);
        Ok(answer.body)
    }

    /// A member counts as stopped only if it is so at each of its URLs.
    pub(super) async fn probe(&self, urls: &[String]) -> Probe {
        let doubt = |probe: &Probe| match probe {
            Probe::Stopped(_) => 0,
            Probe::Silent(_) => 1,
            Probe::NotMade(_) => 2,
            _ => 3,
        };
        let probes = join_all(urls.iter().map(|url| self.probe_one(url))).await;
        probes.into_iter().max_by_key(doubt).unwrap_or(Probe::NotMade("it has no URL".to_owned()))
    }

    /// A member under this CA counts as running even if a certificate has expired.
    async fn probe_one(&self, url: &str) -> Probe {
        let client = match self.client(url) {
            Ok(client) => client,
            Err(error) => return Probe::NotMade(format!("{error:#}")),
        };
        let error = match tokio::time::timeout(TIMEOUT, client.get("/version")).await {
            Ok(Ok(_)) => return Probe::Running(String::new()),
            Ok(Err(error)) => error,
            Err(_) => return Probe::Silent(format!("{url} does not answer (filtered, or down)")),
        };
        let why = error.to_string();
        let is_foreign = ["UnknownIssuer", "BadSignature"].iter().any(|it| why.contains(it));
        match error.kind {
            UnreachableKind::Refused => Probe::Stopped(why),
            UnreachableKind::Tls if is_foreign => Probe::Stopped(why),
            UnreachableKind::Tls => Probe::Running(why),
            UnreachableKind::Silent => Probe::Silent(why),
            _ => Probe::NotMade(why),
        }
    }

    pub(super) async fn are_refused_at(&self, url: &str) -> bool {
        let Ok(client) = self.client(url) else { return false };
        let answer = tokio::time::timeout(TIMEOUT, client.get("/version")).await;
        matches!(answer, Ok(Err(error)) if error.kind == UnreachableKind::Tls)
    }

    fn client(&self, url: &str) -> Result<Http> {
        Http::with_identity(url, Trust::Ca(self.ca.clone()), &self.certificate, &self.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_url_gives_the_address_and_the_usual_client_url() {
        let urls = ["https://[2001:db8::2]:2380", "https://a.test:2480"].map(String::from).into();
        let member = Member::from(Peer { name: "a".to_owned(), urls });
        assert_eq!(member.client_urls, ["https://[2001:db8::2]:2379", "https://a.test:2379"]);
        assert_eq!(
            member.addresses().map(|it| it.to_string()).collect::<Vec<_>>(),
            ["2001:db8::2"]
        );
    }
}
