//! An operation's new keys: where a control-plane node keeps them, and how they reach the others.
//!
//! They travel sealed in a Secret, as with `--upload-certs`, so the operator's machine never has them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use sha2::{Digest, Sha256};

use crate::cluster::shared_certificates::{self, open, seal};
use crate::config::{CertificateKey, ClusterConfiguration};
use crate::io::host::{FileMode, Host};
use crate::io::kube::{Cluster, SYSTEM, meta};

const SECRET: &str = "kubestrap-operation-keys";

/// Beside the certificates, so that a snapshot holds it and a reset deletes it.
pub struct KeyDirectory<'a> {
    host: &'a Host,
    path: PathBuf,
}

impl<'a> KeyDirectory<'a> {
    pub fn of(host: &'a Host, cluster: &ClusterConfiguration) -> Self {
        Self { host, path: cluster.certificates_dir.join("operation") }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path.join(name.as_ref().file_name().unwrap_or_default())
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        self.host.require(self.file(name))
    }

    /// Returns its digest.
    pub fn write(&self, name: &str, key: &[u8]) -> Result<String> {
        self.host.create_directory(&self.path, FileMode::Private)?;
        self.host.write(self.file(name), key, FileMode::Private).map(|_| digest(key))
    }

    pub fn has_all(&self, digests: &BTreeMap<String, String>) -> bool {
        digests
            .iter()
            .all(|(name, wanted)| self.read(name).is_ok_and(|key| digest(&key) == *wanted))
    }

    pub fn remove(&self) -> Result<()> {
        let kept = self.host.remove_directory(&self.path)?;
        kept.first().map_or(Ok(()), |kept| Err(anyhow::anyhow!("{kept}")))
    }

    /// Returns the key that opens the upload.
    pub async fn upload(
        &self,
        cluster: &Cluster,
        digests: &BTreeMap<String, String>,
    ) -> Result<CertificateKey> {
        ensure!(
            self.has_all(digests),
            "this node lacks the new keys; the one on which the operation began has them"
        );
        let (key, mut data) = (shared_certificates::generate_key()?, BTreeMap::new());
        for name in digests.keys() {
            data.insert(name.clone(), ByteString(seal(&key, self.read(name)?)?));
        }
        cluster
            .ensure(&Secret {
                metadata: meta(SYSTEM, SECRET),
                data: Some(data),
                ..Secret::default()
            })
            .await?;
        Ok(key)
    }

    pub async fn download(
        &self,
        cluster: &Cluster,
        digests: &BTreeMap<String, String>,
        key: &CertificateKey,
    ) -> Result<()> {
        let data =
            cluster.get::<Secret>(SYSTEM, SECRET).await?.and_then(|it| it.data).unwrap_or_default();
        for (name, wanted) in digests {
            let content = data
                .get(name)
                .and_then(|sealed| open(key, &sealed.0))
                .filter(|it| digest(it) == *wanted);
            self.write(
                name,
                &content.context(
                    "that key does not open the latest upload of `operation share-keys`",
                )?,
            )?;
        }
        Ok(())
    }
}

pub(super) async fn withdraw(cluster: &Cluster) -> Result<()> {
    cluster.delete::<Secret>(SYSTEM, SECRET).await.map(drop)
}

fn digest(key: &[u8]) -> String {
    hex::encode(Sha256::digest(key))
}
