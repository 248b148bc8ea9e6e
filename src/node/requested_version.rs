//! From the Kubernetes version that was asked for, a label or none at all, to an exact one.

use anyhow::{Context, Result};

use crate::config::release::{Release, Version};
use crate::config::{Kind, Sources, VersionRequest};
use crate::io::host::Host;
use crate::io::kube::download;
use crate::report::error::{Code, Failure};

const RELEASE_LABELS: &str = "https://dl.k8s.io/release";

/// Makes `kubernetesVersion` exact: a label is looked up, and none means the kubelet's.
/// `running` is the version that this node's control plane has already.
pub async fn settle(host: &Host, sources: &mut Sources, running: Option<Version>) -> Result<()> {
    const FIELD: &str = "kubernetesVersion";
    match sources.get(Kind::Cluster, FIELD).map(|text| text.parse()) {
        None => sources.fallback(Kind::Cluster, FIELD, default(host).await.to_string()),
        Some(Ok(request @ VersionRequest::Label(_))) => {
            let version = match exact(host, &request).await {
                Ok(version) => version,
                Err(error) => offline(host, &request, running, error).await?,
            };
            sources.flag(Kind::Cluster, FIELD, &format!("label {request}"), version.to_string())
        }
        // An exact version stands, and a malformed one is reported with the other problems.
        Some(_) => sources,
    };
    Ok(())
}

async fn offline(
    host: &Host,
    request: &VersionRequest,
    running: Option<Version>,
    error: anyhow::Error,
) -> Result<Version> {
    let usual = match running {
        Some(version) => version,
        None => default(host).await,
    };
    let Some(version) = request.offline(usual) else { return Err(error) };
    host.events().warn("version-label", format!("{error:#}\nUsing {version}."));
    Ok(version)
}

/// The installed kubelet's version, or else the newest that we know.
pub async fn default(host: &Host) -> Version {
    let kubelet = host.kubelet_version().await.unwrap_or_else(|error| {
        host.events().warn("kubelet-version", format!("{error:#}"));
        None
    });
    kubelet.unwrap_or_else(|| Release::newest().default_version())
}

pub async fn exact(host: &Host, request: &VersionRequest) -> Result<Version> {
    let label = match request {
        VersionRequest::Exact(version) => return Ok(version.clone()),
        VersionRequest::Label(label) => label,
    };
    let answer = download(&format!("{RELEASE_LABELS}/{label}.txt")).await.map_err(|error| {
        Failure::new(Code::Failed, format!("cannot look up the version behind {label}: {error:#}"))
            .next_step("name an exact version, such as v1.34.3, which needs no network")
    })?;
    let text = String::from_utf8_lossy(&answer);
    let version: Version = text.trim().parse().with_context(|| format!("label {label}"))?;
    host.events().note(format!("{label} is {version}"));
    Ok(version)
}
