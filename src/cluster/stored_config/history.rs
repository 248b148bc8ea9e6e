//! The configurations that `reconfigure` has replaced. A node that has yet to follow tells from them
//! which of its flags and names were once configured, and so are no hand edits.
//!
//! They are in a Secret, since a setting may have been removed because it was a credential.

use anyhow::{Context, Result, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};

use super::{CLUSTER_KEY, Data, NAME, ORIGIN, change};
use crate::cluster::config_maps;
use crate::config::{ClusterConfiguration, Sources};
use crate::io::kube::{Cluster, SYSTEM, meta};

const SECRET: &str = "kubestrap-earlier-configurations";
/// In the Secret. Format 1 had it in `kubeadm-config`, which every node may read.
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

fn parse(text: &[u8]) -> Result<Vec<String>> {
    let history: History =
        serde_json::from_slice(text).with_context(|| format!("cannot read `{KEY}`"))?;
    ensure!(history.format_version <= FORMAT_VERSION, "`{KEY}` needs a newer kubestrap");
    Ok(history.configurations)
}

async fn texts(cluster: &Cluster, public: &Data) -> Result<Vec<String>> {
    let secret = cluster.get::<Secret>(SYSTEM, SECRET).await?;
    let private = secret.and_then(|it| it.data?.remove(KEY)).map(|it| it.0);
    let mut texts = Vec::new();
    for stored in public.get(KEY).map(String::as_bytes).into_iter().chain(private.as_deref()) {
        texts.extend(parse(stored)?);
    }
    Ok(texts)
}

/// Newest first, without those of a version that is no longer supported. Only an administrator may ask.
pub async fn earlier(cluster: &Cluster) -> Result<Vec<ClusterConfiguration>> {
    let load = |text: &String| Some(Sources::new().stored(ORIGIN, text).cluster().ok()?.value);
    let public = config_maps::read(cluster, NAME).await?;
    Ok(texts(cluster, &public).await?.iter().filter_map(load).collect())
}

/// Adds the stored configuration, which is about to be replaced.
pub async fn keep_as_earlier(cluster: &Cluster) -> Result<()> {
    let public = config_maps::read(cluster, NAME).await?;
    store(cluster, public.get(CLUSTER_KEY).cloned(), &public).await
}

pub async fn has_public_history(cluster: &Cluster) -> Result<bool> {
    Ok(config_maps::read(cluster, NAME).await?.contains_key(KEY))
}

pub async fn make_history_private(cluster: &Cluster) -> Result<()> {
    let public = config_maps::read(cluster, NAME).await?;
    if public.contains_key(KEY) {
        store(cluster, None, &public).await?;
        let message = format!("moved the earlier configurations to Secret {SYSTEM}/{SECRET}");
        cluster.events().step(message);
    }
    Ok(())
}

async fn store(cluster: &Cluster, newest: Option<String>, public: &Data) -> Result<()> {
    let mut configurations = Vec::from_iter(newest);
    for text in texts(cluster, public).await? {
        if configurations.len() < KEPT && !configurations.contains(&text) {
            configurations.push(text);
        }
    }
    let history = serde_json::to_vec(&History { format_version: FORMAT_VERSION, configurations })?;
    let data = Some([(KEY.to_owned(), ByteString(history))].into());
    cluster.ensure(&Secret { metadata: meta(SYSTEM, SECRET), data, ..Secret::default() }).await?;
    let forget = |data: &mut Data| {
        data.remove(KEY);
        Ok(())
    };
    change(cluster, &forget).await.map(drop)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;

    use super::*;
    use crate::report::events::Recorder;

    #[test]
    fn a_newer_format_is_refused() {
        assert!(parse(br#"{"formatVersion":2}"#).unwrap_err().to_string().contains("newer"));
    }

    #[tokio::test]
    async fn the_history_of_format_one_moves_whole_to_where_no_node_reads_it() {
        let cluster = Cluster::in_memory(&Recorder::start().0);
        let history = r#"{"formatVersion":1,"configurations":["a: 2","a: 1"]}"#;
        let data =
            [(KEY, history), (CLUSTER_KEY, "a: 3")].map(|(key, text)| (key.into(), text.into()));
        let stored = ConfigMap {
            metadata: meta(SYSTEM, NAME),
            data: Some(data.into()),
            ..Default::default()
        };
        cluster.create(&stored).await.unwrap();

        make_history_private(&cluster).await.unwrap();
        assert!(!has_public_history(&cluster).await.unwrap());
        keep_as_earlier(&cluster).await.unwrap();

        assert_eq!(texts(&cluster, &Data::new()).await.unwrap(), ["a: 3", "a: 2", "a: 1"]);
    }
}
