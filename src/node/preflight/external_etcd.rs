//! Whether an etcd that the operator runs can serve the API server.

use anyhow::Result;
use futures::future::join_all;

use super::finding::Finding;
use crate::config::ExternalEtcd;
use crate::config::release::{Minor, Version};
use crate::etcd::Etcd;
use crate::io::host::Host;

const CHECK: &str = "ExternalEtcdVersion";
const OLDEST: Minor = Minor::new(3, 5);

pub async fn serves(host: &Host, external: &ExternalEtcd) -> Vec<Finding> {
    let etcd = match Etcd::external(host, external) {
        Ok(etcd) => etcd,
        Err(error) => return vec![Finding::of_error(CHECK, &error)],
    };
    let by_grpc = external.endpoints.iter().map(|url| etcd.usable_version(url));
    let by_http = external.http_endpoints.iter().map(|url| etcd.version_by_http(url));
    let (by_grpc, by_http) = futures::join!(join_all(by_grpc), join_all(by_http));
    let mut findings = check(external, &external.endpoints, by_grpc);
    findings.extend(check(external, &external.http_endpoints, by_http));
    findings
}

fn check(external: &ExternalEtcd, urls: &[String], answers: Vec<Result<Version>>) -> Vec<Finding> {
    let none_answers = answers.iter().all(Result::is_err);
    let findings = urls.iter().zip(answers).filter_map(|(url, answer)| match answer {
        Ok(version) if version.minor() >= OLDEST => None,
        Ok(version) => {
            let message = format!("etcd at {url} is {version}");
            let step = format!("upgrade it to {OLDEST} or later");
            Some(Finding::failure(CHECK, message).next_step(step))
        }
        Err(error) => {
            let message = format!("etcd at {url} cannot be used: {error:#}");
            let step = "check that it runs, and etcd.external's URLs and files";
            // Without caFile the API server goes by the host's trust store, which this check lacks.
            let is_certain = external.ca_file.is_some() || !url.starts_with("https:");
            let finding = Finding::failure(CHECK, message).next_step(step);
            Some(finding.fatal_if(none_answers && is_certain))
        }
    });
    findings.collect()
}
