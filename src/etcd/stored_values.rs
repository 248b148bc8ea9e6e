//! Which encryption keys the values in etcd need.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Etcd;
use super::client::first_answer;
use super::messages::{CompactionRequest, KeyValue, Range, RangeRequest};
use crate::components::static_pods::{self, Component};
use crate::io::host::Host;

/// A value may have 1.5 MB, and an answer 16.
const SMALL_PAGE: i64 = 10;
const PAGE: i64 = 200;
const PAGE_LIMIT: Duration = Duration::from_secs(20);
const LONGEST_CLEANING: Duration = Duration::from_secs(5 * 60);

impl Etcd {
    /// Each start that values under `directory` have, such as `k8s:enc:aescbc:v1:one:`, with one key
    /// that has it. It is empty for values that are not encrypted.
    pub async fn encryption_prefixes(&self, directory: &str) -> Result<BTreeMap<String, String>> {
        let mut found = BTreeMap::new();
        let note = async |page: Vec<(String, String)>| {
            for (key, prefix) in page {
                found.entry(prefix).or_insert(key);
            }
            Ok(())
        };
        self.visit_values(directory, note).await.map(|()| found)
    }

    /// Gives `visit` each key under `directory` with the start of its value, a page at a time.
    pub async fn visit_values(
        &self,
        directory: &str,
        mut visit: impl AsyncFnMut(Vec<(String, String)>) -> Result<()>,
    ) -> Result<()> {
        let url = self.url_with_leader().await?;
        let mut key = format!("{directory}/").into_bytes();
        // `0` follows `/`.
        let range_end = format!("{directory}0").into_bytes();
        loop {
            let request =
                |limit| RangeRequest { key: key.clone(), range_end: range_end.clone(), limit };
            let page: Range = match self.call(&url, "KV/Range", request(PAGE), PAGE_LIMIT).await {
                Err(error) if crate::io::grpc::answered(&error, tonic::Code::OutOfRange) => {
                    self.call(&url, "KV/Range", request(SMALL_PAGE), PAGE_LIMIT).await?
                }
                page => page?,
            };
            let next = page
                .entries
                .last()
                .filter(|_| page.has_more)
                .map(|last| [&last.key[..], b"\0"].concat());
            let summary = |it: KeyValue| {
                (String::from_utf8_lossy(&it.key).into_owned(), prefix_of(&it.value))
            };
            visit(page.entries.into_iter().map(summary).collect()).await?;
            let Some(next) = next else { return Ok(()) };
            key = next;
        }
    }

    /// The start of one value. `None` if there is no such key.
    pub async fn encryption_prefix_at(&self, key: &str) -> Result<Option<String>> {
        let request = RangeRequest { key: key.into(), ..RangeRequest::default() };
        let found: Range =
            self.call(&self.url_with_leader().await?, "KV/Range", request, PAGE_LIMIT).await?;
        Ok(found.entries.first().map(|it| prefix_of(&it.value)))
    }

    /// After this, no earlier value of any key can be read.
    pub async fn compact(&self, host: &Host) -> Result<()> {
        let url = self.url_with_leader().await?;
        let request =
            CompactionRequest { revision: self.status_at(&url).await?.1.revision, physical: true };
        match host
            .perform("compact etcd", self.call::<()>(&url, "KV/Compact", request, LONGEST_CLEANING))
            .await
        {
            // An API server has just done so.
            Err(error) if crate::io::grpc::answered(&error, tonic::Code::OutOfRange) => Ok(()),
            outcome => outcome,
        }
    }

    /// Has this node's member write its database anew, without the pages that are free.
    pub async fn defragment_own_member(&self, host: &Host) -> Result<()> {
        let manifest = static_pods::read(host, Component::Etcd)?.unwrap_or_default();
        if let Some(directory) = static_pods::data_directory(&manifest) {
            super::require_space(
                host,
                self.own_status().await?.database_bytes,
                directory.as_ref(),
            )?;
        }
        let url = self.seeds.first().context("this node's etcd has no address")?;
        host.perform(
            "defragment etcd",
            self.call::<()>(url, "Maintenance/Defragment", (), LONGEST_CLEANING),
        )
        .await
    }

    async fn url_with_leader(&self) -> Result<String> {
        let with_leader = async |url: &str| {
            ensure!(self.status_at(url).await?.1.has_leader, "it has no leader");
            Ok(url.to_owned())
        };
        first_answer(&self.seeds, with_leader).await
    }
}

fn prefix_of(value: &[u8]) -> String {
    let fields = value.split_inclusive(|byte| *byte == b':').take(5);
    match value.starts_with(b"k8s:enc:") {
        true => fields.map(String::from_utf8_lossy).collect(),
        false => String::new(),
    }
}
