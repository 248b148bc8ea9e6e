//! Giving containerd images without a registry, and pinning them. CRI has no call for either.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use prost::Message;

use super::messages::{ImageSpec, Labels, List, One};
use super::{Content, QUICK, Runtime};
use crate::io::host::programs::output_with_input;
use crate::io::wait::{PollResult, Wait};
use crate::report::error::{Code, Failure};

const IMAGES: &str = "/containerd.services.images.v1.Images";
/// The kubelet's garbage collection spares an image with this label.
const PINNED: &str = "io.cri-containerd.pinned";
/// Tells our pins from anyone else's.
const PINNED_BY_US: &str = "kubestrap.io/pinned";
const LONGEST_NOTICE: Duration = Duration::from_secs(60);

/// containerd's own `images.v1.Image`.
#[derive(Message)]
struct Image {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(btree_map = "string, string", tag = "2")]
    labels: Labels,
    #[prost(message, optional, tag = "3")]
    target: Option<Target>,
}

#[derive(Message)]
struct Target {
    #[prost(string, tag = "2")]
    digest: String,
}

#[derive(Message)]
struct UpdateImage {
    #[prost(message, optional, tag = "1")]
    image: Option<Image>,
    #[prost(message, optional, tag = "2")]
    fields: Option<FieldMask>,
}

#[derive(Message)]
struct FieldMask {
    #[prost(string, repeated, tag = "1")]
    paths: Vec<String>,
}

/// CRI's `Image`.
#[derive(Message)]
struct Known {
    #[prost(bool, tag = "8")]
    is_pinned: bool,
}

pub struct Images<'a> {
    pub blobs: Vec<Content<'a>>,
    /// A tar in the OCI layout that names the images, and has none of their blobs.
    pub index: Vec<u8>,
}

pub struct StoredImage {
    /// Of its manifest or index.
    pub digest: String,
    pub is_pinned_by_us: bool,
}

impl Runtime<'_> {
    /// By name. Fails for any runtime but containerd.
    pub async fn stored_images(&self) -> Result<BTreeMap<String, StoredImage>> {
        if !self.is_containerd() {
            let message = format!(
                "images can be imported only into containerd, and this host has {}",
                self.name
            );
            bail!(Failure::new(Code::Preflight, message).next_step("mirror what `kubestrap config images list` prints in a registry that the host can reach"));
        }
        let list: List<Image> = self
            .call_path(format!("{IMAGES}/List"), (), QUICK)
            .await
            .context("cannot list containerd's images")?;
        let stored = |Image { name, labels, target }| {
            let is_pinned_by_us = [PINNED, PINNED_BY_US].iter().all(|it| labels.contains_key(*it));
            (
                name,
                StoredImage {
                    digest: target.map(|it: Target| it.digest).unwrap_or_default(),
                    is_pinned_by_us,
                },
            )
        };
        Ok(list.items.into_iter().map(stored).collect())
    }

    /// An image that is not unpacked now is when it first runs.
    pub async fn import(&self, Images { blobs, index }: Images<'_>, unpacks: bool) -> Result<()> {
        let lease = self.create_lease().await?;
        let import = async {
            self.store(&lease, blobs).await?;
            self.create_images(&index, unpacks).await
        };
        let outcome = import.await;
        outcome.and(self.delete_lease(lease).await)
    }

    async fn create_images(&self, index: &[u8], unpacks: bool) -> Result<()> {
        let address = format!("--address={}", self.socket.path().display());
        let platform = format!("--platform=linux/{}", self.host.architecture());
        let mut arguments = vec![&*address, "--namespace=k8s.io", "images", "import", &platform];
        // Without it, containerd 2 would want the layers of every platform. containerd 1.6 lacks the flag.
        let is_version_1 =
            ["containerd 1.", "containerd v1."].iter().any(|it| self.name.starts_with(it));
        arguments.extend((!is_version_1).then_some("--local"));
        arguments.extend((!unpacks).then_some("--no-unpack"));
        arguments.push("-");
        let output = output_with_input("ctr", &arguments, index).await?;
        output.map(drop).context("there is no `ctr` on the PATH")
    }

    /// Returns once the kubelet would be told so.
    pub async fn pin(&self, name: &str) -> Result<()> {
        self.label(name, "pinned").await?;
        let poll = async || {
            let about = One { item: Some(ImageSpec::named(name)) };
            let answer: One<Known> = self.call("ImageService/ImageStatus", about, QUICK).await?;
            Ok(match answer.item {
                // containerd 1.6 never says that an image is pinned.
                Some(known) => PollResult::ready_if(
                    known.is_pinned || self.name.contains("1.6."),
                    "it is not reported as pinned",
                ),
                None => PollResult::pending("it is not reported"),
            })
        };
        Wait::new(&self.host.events, format!("containerd to take up {name}"), LONGEST_NOTICE)
            .until_in_effect(poll)
            .await
    }

    pub async fn unpin(&self, name: &str) -> Result<()> {
        self.label(name, "").await
    }

    /// An empty value removes the labels.
    async fn label(&self, name: &str, value: &str) -> Result<()> {
        let keys = [PINNED, PINNED_BY_US];
        let labels = keys.map(|key| (key.to_owned(), value.to_owned())).into();
        let update = UpdateImage {
            // containerd crashes without a target, although it changes only the named fields.
            image: Some(Image { name: name.to_owned(), labels, target: Some(Target::default()) }),
            fields: Some(FieldMask { paths: keys.map(|key| format!("labels.{key}")).into() }),
        };
        if self
            .host
            .only_reports(format_args!("{} {name}", if value.is_empty() { "unpin" } else { "pin" }))
        {
            return Ok(());
        }
        self.call_path(format!("{IMAGES}/Update"), update, QUICK)
            .await
            .with_context(|| format!("cannot label the image {name}"))
    }
}
