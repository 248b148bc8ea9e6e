//! The Secrets as etcd has them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use crate::components::static_pods::{self, Component};
use crate::etcd::Etcd;
use crate::io::host::Host;
use crate::io::kube::{Cluster, SYSTEM, meta};

const REWRITES_AT_ONCE: usize = 16;
const REPORT_EVERY: usize = 1000;

pub struct StoredSecrets {
    pub etcd: Etcd,
    directory: String,
}

/// What the API server's keys in etcd start with, without a final slash. It adds a missing first one.
pub(super) fn etcd_root(api_server: &Value) -> String {
    let prefix = static_pods::flag_value(api_server, "etcd-prefix").unwrap_or("/registry");
    prefix.split('/').filter(|it| !it.is_empty()).map(|it| format!("/{it}")).collect()
}

impl StoredSecrets {
    pub fn of_this_control_plane(host: &Host) -> Result<Self> {
        let etcd = Etcd::of_this_control_plane(host)?.context("this node has no API server")?;
        let manifest = static_pods::read(host, Component::ApiServer)?.unwrap_or_default();
        Ok(Self { etcd, directory: format!("{}/secrets", etcd_root(&manifest)) })
    }

    /// By what their values start with, which is empty for those in plain text.
    pub async fn count(&self) -> Result<BTreeMap<String, u64>> {
        let mut counts = BTreeMap::new();
        let count = async |page: Vec<(String, String)>| {
            page.into_iter().for_each(|(_, prefix)| *counts.entry(prefix).or_default() += 1);
            Ok(())
        };
        self.etcd.visit_values(&self.directory, count).await.map(|()| counts)
    }

    /// Has the API server write those again whose value lacks `prefix`. Returns how many that were.
    pub async fn rewrite(&self, api: &Cluster, prefix: &str) -> Result<usize> {
        let mut count = 0;
        let rewrite_one = async |key: &String| {
            let (namespace, name) =
                key[self.directory.len() + 1..].split_once('/').unwrap_or_default();
            api.touch::<Secret>(namespace, name).await
        };
        let rewrite_page = async |mut page: Vec<(String, String)>| {
            page.retain(|(_, found)| found != prefix);
            let writes = futures::stream::iter(&page).map(|(key, _)| rewrite_one(key));
            writes.buffer_unordered(REWRITES_AT_ONCE).try_collect::<()>().await?;
            if count / REPORT_EVERY < (count + page.len()) / REPORT_EVERY {
                api.events().step(format!("rewrote {} Secrets so far", count + page.len()));
            }
            count += page.len();
            Ok(())
        };
        self.etcd.visit_values(&self.directory, rewrite_page).await.map(|()| count)
    }

    pub async fn require_only(&self, prefix: &str) -> Result<()> {
        let mut others = self.etcd.encryption_prefixes(&self.directory).await?;
        others.remove(prefix);
        others.pop_first().map_or(Ok(()), |(found, key)| {
            Err(anyhow::anyhow!("{key} in etcd still needs {}", super::describe(&found)))
        })
    }

    /// Writes a Secret through `api`, and looks at it in etcd.
    pub async fn require_writer(&self, api: &Cluster, prefix: &str) -> Result<()> {
        const NAME: &str = "kubestrap-probe";
        api.delete::<Secret>(SYSTEM, NAME).await?;
        api.create(&Secret { metadata: meta(SYSTEM, NAME), ..Secret::default() }).await?;
        let found =
            self.etcd.encryption_prefix_at(&format!("{}/{SYSTEM}/{NAME}", self.directory)).await?;
        api.delete::<Secret>(SYSTEM, NAME).await?;
        let found = found.context("a Secret that this API server has written is not in etcd")?;
        ensure!(found == prefix, "this API server writes with {}", super::describe(&found));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_root_in_etcd_is_the_api_servers_however_the_flag_is_written() {
        for (flag, root) in [
            ("--v=1", "/registry"),
            ("--etcd-prefix=/custom/", "/custom"),
            ("--etcd-prefix=custom", "/custom"),
            ("--etcd-prefix=a//b", "/a/b"),
            ("--etcd-prefix=/", ""),
        ] {
            let manifest = serde_json::json!({"spec": {"containers": [{"command": ["kube-apiserver", flag]}]}});
            assert_eq!(super::etcd_root(&manifest), root, "{flag}");
        }
    }
}
