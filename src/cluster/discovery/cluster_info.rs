//! The public ConfigMap that tells a joining node the cluster's address and CA.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use serde::Deserialize;

use super::signature;
use crate::cluster::rbac;
use crate::config::{Endpoint, Token};
use crate::io::kube::{Cluster, Kubeconfig, PUBLIC, meta};

const NAME: &str = "cluster-info";
pub(super) const PATH: &str = "/api/v1/namespaces/kube-public/configmaps/cluster-info";
const KUBECONFIG: &str = "kubeconfig";
const SIGNATURE_PREFIX: &str = "jws-kubeconfig-";

pub async fn exists(cluster: &Cluster) -> Result<bool> {
    Ok(cluster.get::<ConfigMap>(PUBLIC, NAME).await?.is_some())
}

/// Publishes the server and CA for anyone to read.
pub async fn publish(cluster: &Cluster, server: &str, ca_pem: &[u8]) -> Result<()> {
    let text = Kubeconfig::cluster_info(server, ca_pem).to_yaml()?;
    // By meaning: signatures cover the exact text, which kubeadm may have laid out differently.
    let is_current = |text: &String| {
        Kubeconfig::parse(NAME, text.as_bytes()).is_ok_and(|live| {
            live.server().ok() == Some(server)
                && live.ca().ok().flatten().as_deref() == Some(ca_pem)
        })
    };
    let update = |map: &mut ConfigMap| {
        let data = map.data.get_or_insert_default();
        if !data.get(KUBECONFIG).is_some_and(is_current) {
            // A stale signature would fail a join that an absent one only delays.
            data.retain(|key, _| !key.starts_with(SIGNATURE_PREFIX));
            data.insert(KUBECONFIG.to_owned(), text.clone());
        }
        Ok(())
    };
    if cluster.modify(PUBLIC, NAME, update).await?.is_none() {
        let data = Some([(KUBECONFIG.to_owned(), text)].into());
        let map = ConfigMap { metadata: meta(PUBLIC, NAME), data, ..ConfigMap::default() };
        cluster.ensure(&map).await?;
    }
    allow_reading(cluster).await
}

/// Also true if nothing is published.
pub async fn names(cluster: &Cluster, endpoint: &Endpoint) -> Result<bool> {
    let text =
        cluster.get::<ConfigMap>(PUBLIC, NAME).await?.and_then(|it| it.data?.remove(KUBECONFIG));
    text.map_or(Ok(true), |text| {
        Ok(Kubeconfig::parse(NAME, text.as_bytes())?.server()? == endpoint.url())
    })
}

/// Changes what is published, if anything is.
pub async fn edit(cluster: &Cluster, edit: impl Fn(&mut Kubeconfig) -> Result<()>) -> Result<()> {
    let update = |map: &mut ConfigMap| {
        let data = map.data.get_or_insert_default();
        let Some(text) = data.get(KUBECONFIG) else { return Ok(()) };
        let mut kubeconfig = Kubeconfig::parse(NAME, text.as_bytes())?;
        let before = kubeconfig.to_yaml()?;
        edit(&mut kubeconfig)?;
        if kubeconfig.to_yaml()? != before {
            data.retain(|key, _| !key.starts_with(SIGNATURE_PREFIX));
            data.insert(KUBECONFIG.to_owned(), kubeconfig.to_yaml()?);
        }
        Ok(())
    };
    cluster.modify(PUBLIC, NAME, update).await.map(drop)
}

pub async fn allow_reading(cluster: &Cluster) -> Result<()> {
    rbac::grant(cluster, permissions()).await
}

pub fn permissions() -> (Role, RoleBinding) {
    let anyone = rbac::user("system:anonymous");
    rbac::reader(PUBLIC, "kubeadm:bootstrap-signer-clusterinfo", "configmaps", NAME, vec![anyone])
}

/// Adds the signature that the controller manager would add a moment later. Without a
/// cluster-info there is nothing to sign.
pub async fn sign(cluster: &Cluster, token: &Token) -> Result<()> {
    let add = |map: &mut ConfigMap| {
        let data = map.data.get_or_insert_default();
        if let Some(text) = data.get(KUBECONFIG) {
            data.insert(signature_key(token), signature::sign(token, text));
        }
        Ok(())
    };
    cluster.modify(PUBLIC, NAME, add).await.map(drop)
}

fn signature_key(token: &Token) -> String {
    format!("{SIGNATURE_PREFIX}{}", token.id())
}

/// cluster-info as a server answered it, not yet verified.
pub(super) struct Published {
    pub text: String,
    signatures: BTreeMap<String, String>,
}

impl Published {
    pub fn parse(body: &[u8]) -> Result<Self> {
        // Not a whole ConfigMap: each `{}` in its metadata's lists would take hundreds of bytes.
        #[derive(Deserialize)]
        struct DataOnly {
            data: Option<BTreeMap<String, String>>,
        }
        let map: DataOnly = serde_json::from_slice(body).ok().context("it is no ConfigMap")?;
        let mut data = map.data.unwrap_or_default();
        let text = data.remove(KUBECONFIG).context("it holds no kubeconfig")?;
        Ok(Self { text, signatures: data })
    }

    pub fn kubeconfig(&self) -> Result<Kubeconfig> {
        Kubeconfig::parse(NAME, self.text.as_bytes())
    }

    /// Whether the token's signature is right; `None` if there is none.
    pub fn is_signed_with(&self, token: &Token) -> Option<bool> {
        let signature = self.signatures.get(&signature_key(token))?;
        Some(signature::verifies(token, &self.text, signature))
    }
}
