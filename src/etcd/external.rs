//! An etcd that the operator runs, whose authentication may keep its status from us.

use anyhow::{Context, Result, ensure};

use super::Etcd;
use crate::config::release::Version;
use crate::io::grpc::answered;
use crate::io::kube::{Http, Trust};

/// With authentication on, some releases of etcd tell their status only to the root role.
pub(super) fn is_withheld(error: &anyhow::Error) -> bool {
    // Some of them send this refusal without its code.
    answered(error, tonic::Code::PermissionDenied) || error.to_string() == "auth: permission denied"
}

impl Etcd {
    /// Of a member that can take writes, as far as it tells us.
    pub async fn usable_version(&self, url: &str) -> Result<Version> {
        let status = match self.status_at(url).await {
            Err(error) if is_withheld(&error) => return self.version_by_http(url).await,
            answer => answer?.1,
        };
        ensure!(status.has_leader, "it has no leader, so etcd has no quorum");
        ensure!(status.alarms.is_empty(), "it has raised the alarm {}", status.alarms.join(", "));
        Ok(status.version)
    }

    pub async fn version_by_http(&self, url: &str) -> Result<Version> {
        let access = self.external.as_ref().context("etcd is not external")?;
        let trust = access.ca.clone().map_or(Trust::System, Trust::Ca);
        let client = match &access.identity {
            Some((certificate, key)) => Http::with_identity(url, trust, certificate, key)?,
            None => Http::direct(url, trust)?,
        };
        let answer = client.get("/version").await?;
        ensure!(answer.status == 200, "/version answers with status {}", answer.status);
        let versions: serde_json::Value = serde_json::from_slice(&answer.body).unwrap_or_default();
        let version = versions["etcdserver"].as_str().and_then(|text| text.parse().ok());
        version.context("/version names no version of etcd")
    }
}
