//! The token and the certificate key for the joins. Each is made when the first join needs it.

use anyhow::{Context, Result};

use super::Steps;
use super::command::Command;
use crate::config::CertificateKey;
use crate::fleet::file::JoinCredentials;

impl Steps<'_> {
    pub(super) async fn credentials(&self) -> Result<&JoinCredentials> {
        let create = async || {
            let line = self
                .on_coordinator(&[
                    "token",
                    "create",
                    "--ttl=1h",
                    "--description=kubestrap apply",
                    "--print-join-command",
                ])
                .await?;
            let words: Vec<_> = line.split_whitespace().collect();
            let after = |word: &'static str| {
                words.windows(2).filter(move |pair| pair[0] == word).map(|pair| pair[1])
            };
            anyhow::Ok(JoinCredentials {
                endpoint: after("join").next().unwrap_or_default().parse()?,
                token: after("--token").next().unwrap_or_default().parse()?,
                pins: after("--discovery-token-ca-cert-hash")
                    .map(str::parse)
                    .collect::<Result<_, _>>()?,
            })
        };
        self.credentials.get_or_try_init(create).await.context("cannot create a token")
    }

    pub(super) async fn certificate_key(&self) -> Result<&CertificateKey> {
        let upload = async || {
            let command = Command::on_cluster(&["init", "phase", "upload-certs", "--upload-certs"]);
            let mut result = self.send(self.coordinator, command, false).await?;
            anyhow::Ok(serde_json::from_value(result["certificateKey"].take())?)
        };
        self.certificate_key.get_or_try_init(upload).await.context("cannot share the certificates")
    }

    /// If one was made.
    pub async fn delete_token(&self) {
        let Some(JoinCredentials { token, .. }) = self.credentials.get() else { return };
        if let Err(error) = self.on_coordinator(&["token", "delete", token.id()]).await {
            self.remote.events.warn(
                "token-not-deleted",
                format!("token {} stays valid for an hour: {error:#}", token.id()),
            );
        }
    }

    async fn on_coordinator(&self, arguments: &[&str]) -> Result<String> {
        let words = self.remote.words(self.program(self.coordinator), arguments);
        self.remote.text(&self.survey.hosts[self.coordinator].host, &words, Vec::new()).await
    }
}
