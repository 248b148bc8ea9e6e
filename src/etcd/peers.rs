//! Asking members at their peer port, which answers even when a member has no quorum to start with.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::cluster::{Http, Trust, UnreachableKind};

const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    #[serde(default)]
    pub name: String,
    #[serde(rename = "peerURLs")]
    pub urls: Vec<String>,
}

impl Peer {
    pub fn list(peers: &[Self]) -> String {
        let described = peers
            .iter()
            .map(|it| format!("{} ({})", it.name, it.urls.join(",")).trim_start().to_owned());
        described.collect::<Vec<_>>().join(", ")
    }
}

/// etcd's CA, and a client certificate and key that it has signed. All are PEM.
pub struct PeerAccess {
    pub ca: Vec<u8>,
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

impl PeerAccess {
    /// `read` gives a file of the `etcd` folder among the certificates.
    pub fn from_files(read: impl Fn(&str) -> Result<Vec<u8>>) -> Result<Self> {
        Ok(Self {
            ca: read("ca.crt")?,
            certificate: read("healthcheck-client.crt")?,
            key: read("healthcheck-client.key")?,
        })
    }

    /// All members, as the one at `url` knows them.
    pub async fn members(&self, url: &str) -> Result<Vec<Peer>> {
        let answer = tokio::time::timeout(PATIENCE, self.client(url)?.get("/members")).await??;
        ensure!(answer.status == 200, "{url} answers {}", answer.status);
        Ok(serde_json::from_slice(&answer.body)?)
    }

    /// Whether a member under this CA runs at `url`. It counts even if a certificate has expired.
    pub async fn is_answering(&self, url: &str) -> Result<bool> {
        Ok(match tokio::time::timeout(PATIENCE, self.client(url)?.get("/version")).await {
            Ok(Ok(_)) => true,
            Ok(Err(error)) => {
                let is_foreign = ["UnknownIssuer", "BadSignature"]
                    .iter()
                    .any(|it| error.to_string().contains(it));
                error.kind == UnreachableKind::Tls && !is_foreign
            }
            Err(_) => false,
        })
    }

    fn client(&self, url: &str) -> Result<Http> {
        Http::with_identity(url, Trust::Ca(self.ca.clone()), &self.certificate, &self.key)
    }
}
