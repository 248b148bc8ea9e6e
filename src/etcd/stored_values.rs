//! Which encryption keys the values in etcd need.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Etcd;
use super::client::first_answer;
use super::messages::{Range, RangeRequest};

/// A value may have 1.5 MB, and an answer 16.
const SMALL_PAGE: i64 = 10;
const PAGE: i64 = 200;
const PAGE_LIMIT: Duration = Duration::from_secs(20);

impl Etcd {
    /// Each start that values under `directory` have, such as `k8s:enc:aescbc:v1:one:`, with one key
    /// that has it. It is empty for values that are not encrypted.
    pub async fn encryption_prefixes(&self, directory: &str) -> Result<BTreeMap<String, String>> {
        let with_leader = async |url: &str| {
            ensure!(self.status_at(url).await?.1.has_leader, "it has no leader");
            Ok(url.to_owned())
        };
        let url = first_answer(&self.seeds, with_leader).await?;
        let mut key = format!("{directory}/").into_bytes();
        // `0` follows `/`.
        let range_end = format!("{directory}0").into_bytes();
        let mut found = BTreeMap::new();
        loop {
            let request =
                |limit| RangeRequest { key: key.clone(), range_end: range_end.clone(), limit };
            let page: Range = match self.call(&url, "KV/Range", request(PAGE), PAGE_LIMIT).await {
                Err(error) if crate::io::grpc::answered(&error, tonic::Code::OutOfRange) => {
                    self.call(&url, "KV/Range", request(SMALL_PAGE), PAGE_LIMIT).await?
                }
                page => page?,
            };
            for entry in &page.entries {
                found
                    .entry(prefix_of(&entry.value))
                    .or_insert_with(|| String::from_utf8_lossy(&entry.key).into_owned());
            }
            match page.entries.last().filter(|_| page.has_more) {
                Some(last) => key = [&last.key[..], b"\0"].concat(),
                None => return Ok(found),
            }
        }
    }
}

fn prefix_of(value: &[u8]) -> String {
    let fields = value.split_inclusive(|byte| *byte == b':').take(5);
    match value.starts_with(b"k8s:enc:") {
        true => fields.map(String::from_utf8_lossy).collect(),
        false => String::new(),
    }
}
