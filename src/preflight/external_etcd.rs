//! Whether an etcd that the operator runs can serve the API server.

use anyhow::{Context, Result, ensure};
use futures::future::join_all;

use super::finding::Finding;
use crate::cluster::{Http, Trust};
use crate::config::ExternalEtcd;
use crate::etcd::Etcd;
use crate::host::Host;
use crate::release::{Minor, Version};

const CHECK: &str = "ExternalEtcdVersion";
const OLDEST: Minor = Minor::new(3, 5);

pub async fn serves(host: &Host, external: &ExternalEtcd) -> Vec<Finding> {
    let etcd = match Etcd::external(host, external) {
        Ok(etcd) => etcd,
        Err(error) => return vec![Finding::of_error(CHECK, &error)],
    };
    let by_grpc =
        external.endpoints.iter().map(async |url| Ok(etcd.writable_status(url).await?.version));
    let by_http = external.http_endpoints.iter().map(|url| version_by_http(host, external, url));
    let (by_grpc, by_http) = futures::join!(join_all(by_grpc), join_all(by_http));
    let mut findings = judge(external, &external.endpoints, by_grpc);
    findings.extend(judge(external, &external.http_endpoints, by_http));
    findings
}

async fn version_by_http(host: &Host, external: &ExternalEtcd, url: &str) -> Result<Version> {
    let trust = match &external.ca_file {
        Some(ca) => Trust::Ca(host.require(ca)?),
        None => Trust::System,
    };
    let client = match (&external.cert_file, &external.key_file) {
        (Some(certificate), Some(key)) => {
            Http::with_identity(url, trust, &host.require(certificate)?, &host.require(key)?)?
        }
        _ => Http::new(url, trust)?,
    };
    let answer = client.get("/version").await?;
    ensure!(answer.status == 200, "/version answers with status {}", answer.status);
    let versions: serde_json::Value = serde_json::from_slice(&answer.body).unwrap_or_default();
    let version = versions["etcdserver"].as_str().and_then(|text| text.parse().ok());
    version.context("/version names no version of etcd")
}

fn judge(external: &ExternalEtcd, urls: &[String], answers: Vec<Result<Version>>) -> Vec<Finding> {
    let none_answers = answers.iter().all(Result::is_err);
    let findings = urls.iter().zip(answers).filter_map(|(url, answer)| match answer {
        Ok(version) if version.minor() >= OLDEST => None,
        Ok(version) => {
            let message = format!("etcd at {url} is {version}; upgrade it to {OLDEST} or later");
            Some(Finding::failure(CHECK, message))
        }
        Err(error) => {
            let message = format!(
                "etcd at {url} cannot be used: {error:#}; check that it runs, and etcd.external's URLs and files"
            );
            // Without caFile the API server goes by the host's trust store, which this check lacks.
            let is_certain = external.ca_file.is_some() || !url.starts_with("https:");
            Some(Finding::failure(CHECK, message).fatal_if(none_answers && is_certain))
        }
    });
    findings.collect()
}
