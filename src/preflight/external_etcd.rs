//! Whether an etcd that the operator runs can serve the API server.

use super::finding::Finding;
use crate::config::ExternalEtcd;
use crate::etcd::Etcd;
use crate::host::Host;
use crate::release::Minor;

const CHECK: &str = "ExternalEtcdVersion";
const OLDEST: Minor = Minor::new(3, 5);

pub async fn serves(host: &Host, external: &ExternalEtcd) -> Vec<Finding> {
    let etcd = match Etcd::external(host, external) {
        Ok(etcd) => etcd,
        Err(error) => return vec![Finding::of_error(CHECK, &error)],
    };
    let urls = &external.endpoints;
    let answers = futures::future::join_all(urls.iter().map(|url| etcd.status(url))).await;
    let none_answers = answers.iter().all(Result::is_err);
    let findings = urls.iter().zip(answers).filter_map(|(url, answer)| match answer {
        Ok(status) if status.version.minor() >= OLDEST => None,
        Ok(status) => {
            let message = format!("etcd at {url} is {}; upgrade it to {OLDEST} or later", status.version);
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
