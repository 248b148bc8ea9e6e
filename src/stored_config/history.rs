//! The configurations that `reconfigure` has replaced. A node that has yet to follow tells from them
//! which of its flags and names were once configured, and so are no hand edits.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};

use super::{CLUSTER_KEY, Data, NAME, ORIGIN, change};
use crate::cluster::{Cluster, SYSTEM};
use crate::config::{ClusterConfiguration, Sources};

const KEY: &str = "earlierConfigurations";
const FORMAT_VERSION: u64 = 1;
const KEPT: usize = 10;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct History {
    format_version: u64,
    /// Newest first.
    #[serde(default)]
    configurations: Vec<String>,
}

fn parse(data: &Data) -> Result<Vec<String>> {
    let Some(text) = data.get(KEY) else { return Ok(Vec::new()) };
    let history: History = serde_json::from_str(text)
        .with_context(|| format!("cannot read key `{KEY}` of {ORIGIN}"))?;
    ensure!(
        history.format_version <= FORMAT_VERSION,
        "key `{KEY}` of {ORIGIN} needs a newer kubestrap"
    );
    Ok(history.configurations)
}

/// Newest first, without those of a version that is no longer supported.
pub async fn earlier(cluster: &Cluster) -> Result<Vec<ClusterConfiguration>> {
    let data = cluster.get::<ConfigMap>(SYSTEM, NAME).await?.and_then(|found| found.data);
    let load = |text: &String| Some(Sources::new().stored(ORIGIN, text).cluster().ok()?.value);
    Ok(parse(&data.unwrap_or_default())?.iter().filter_map(load).collect())
}

/// Adds the stored configuration, which is about to be replaced.
pub async fn keep_as_earlier(cluster: &Cluster) -> Result<()> {
    let keep = |data: &mut Data| {
        let (mut configurations, current) = (parse(data)?, data.get(CLUSTER_KEY).cloned());
        configurations.retain(|text| Some(text) != current.as_ref());
        let configurations = current.into_iter().chain(configurations).take(KEPT).collect();
        data.insert(
            KEY.to_owned(),
            serde_json::to_string(&History { format_version: FORMAT_VERSION, configurations })?,
        );
        Ok(())
    };
    change(cluster, &keep).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_one_opens_and_a_newer_one_is_refused() {
        let stored = |text: &str| parse(&[(KEY.to_owned(), text.to_owned())].into());
        assert_eq!(stored(r#"{"formatVersion":1,"configurations":["a: b"]}"#).unwrap(), ["a: b"]);
        assert!(stored(r#"{"formatVersion":2}"#).unwrap_err().to_string().contains("newer"));
    }
}
