//! `bundle.json`, which says what a bundle holds, and the parts of OCI's documents that lead to blobs.

use anyhow::{Result, ensure};
use aws_lc_rs::digest;
use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::config::ImageName;
use crate::config::release::Version;

pub const FORMAT_VERSION: u32 = 1;
pub const CONTENTS: &str = "bundle.json";
pub const CHECKSUM: &str = "bundle.json.sha256";
pub const INDEX: &str = "index.json";
pub const LAYOUT: (&str, &str) = ("oci-layout", r#"{"imageLayoutVersion":"1.0.0"}"#);
pub const BLOBS: &str = "blobs/sha256/";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Contents {
    /// As Kubernetes names them, such as `amd64`.
    pub architectures: Vec<String>,
    pub images: Vec<BundledImage>,
    pub kubelets: Vec<BundledKubelet>,
    pub charts: Vec<BundledChart>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BundledImage {
    pub name: ImageName,
    /// Its manifest or index, as its registry has it.
    pub manifest: Blob,
    pub media_type: String,
    /// Those whose layers are in the bundle.
    pub architectures: Vec<String>,
    pub used_by: ImageUse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ImageUse {
    ControlPlane,
    /// The sandbox image and the built-in addons.
    EveryNode,
    CustomAddon,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BundledKubelet {
    #[schemars(with = "String")]
    pub version: Version,
    pub architecture: String,
    #[serde(flatten)]
    pub blob: Blob,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BundledChart {
    /// Its address and its version.
    pub name: String,
    #[serde(flatten)]
    pub blob: Blob,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Blob {
    pub digest: Digest,
    /// In bytes.
    pub size: u64,
}

/// `sha256:` and 64 hexadecimal digits.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Display, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Digest(String);

/// An image's manifest, or an index of such manifests.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    media_type: Option<String>,
    #[serde(default)]
    manifests: Vec<IndexEntry>,
    pub config: Option<Blob>,
    #[serde(default)]
    layers: Vec<Blob>,
}

#[derive(Deserialize)]
struct IndexEntry {
    #[serde(flatten)]
    blob: Blob,
    #[serde(default)]
    platform: serde_json::Value,
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        digest::digest(&digest::SHA256, bytes).into()
    }

    pub fn hex(&self) -> &str {
        self.0.trim_start_matches("sha256:")
    }
}

impl From<digest::Digest> for Digest {
    fn from(hash: digest::Digest) -> Self {
        Self(format!("sha256:{}", hex::encode(hash)))
    }
}

impl TryFrom<String> for Digest {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        let is_hex = |digits: &str| {
            digits.len() == 64 && digits.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
        };
        ensure!(text.strip_prefix("sha256:").is_some_and(is_hex), "{text:?} is no SHA-256 digest");
        Ok(Self(text))
    }
}

impl Blob {
    pub fn of(bytes: &[u8]) -> Self {
        Self { digest: Digest::of(bytes), size: bytes.len() as u64 }
    }
}

impl Manifest {
    pub fn media_type(&self) -> String {
        let kind = if self.config.is_some() { "manifest" } else { "index" };
        self.media_type.clone().unwrap_or(format!("application/vnd.oci.image.{kind}.v1+json"))
    }

    /// Those of an index for Linux on this architecture, in any variant.
    pub fn manifests_for(&self, architecture: &str) -> impl Iterator<Item = &Blob> {
        let fits = move |it: &&IndexEntry| {
            it.platform["os"] == "linux" && it.platform["architecture"] == architecture
        };
        self.manifests.iter().filter(fits).map(|it| &it.blob)
    }

    /// A manifest's configuration and layers.
    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.config.iter().chain(&self.layers)
    }
}

impl Contents {
    pub fn image(&self, name: &ImageName) -> Option<&BundledImage> {
        self.images.iter().find(|it| it.name == *name)
    }

    pub fn kubelet(&self, version: &Version, architecture: &str) -> Option<&BundledKubelet> {
        self.kubelets.iter().find(|it| it.version == *version && it.architecture == architecture)
    }

    /// What one host is to get: those of the images for which `is_wanted` holds, and that have its architecture.
    pub fn images_for(
        &self,
        architecture: &str,
        is_wanted: impl Fn(&BundledImage) -> bool,
    ) -> Self {
        let architectures = vec![architecture.to_owned()];
        let images = self
            .images
            .iter()
            .filter(|it| it.architectures.contains(&architectures[0]) && is_wanted(it));
        let images = images
            .map(|it| BundledImage { architectures: architectures.clone(), ..it.clone() })
            .collect();
        Self { architectures, images, ..Self::default() }
    }

    /// The text of `index.json`. containerd takes the first annotation as it is, and other tools the second.
    pub fn index(&self) -> String {
        let entry = |BundledImage { name, manifest, media_type, .. }: &BundledImage| {
            let annotations = json!({"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name});
            json!({"mediaType": media_type, "digest": manifest.digest, "size": manifest.size, "annotations": annotations})
        };
        json!({"schemaVersion": 2, "manifests": Vec::from_iter(self.images.iter().map(entry))})
            .to_string()
    }
}
