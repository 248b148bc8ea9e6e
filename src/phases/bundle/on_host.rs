//! `bundle status`, `bundle pin` and `bundle unpin`: what a host has, and which of it has to stay.

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::release::Version;
use crate::config::{CriSocket, ImageName};
use crate::io::host::Host;
use crate::node;
use crate::node::preflight::Checks;
use crate::node::prepare::kubelet;
use crate::report::error::{Code, Failure};
use crate::report::result::CommandResult;
use crate::report::table::table;

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostContents {
    /// Empty if no container runtime answers.
    pub images: Vec<HostImage>,
    /// The one that no Pod can start without.
    pub sandbox_image: Option<ImageName>,
    /// Those that wait to be installed.
    #[schemars(with = "Vec<String>")]
    pub kubelets: Vec<Version>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct HostImage {
    pub name: ImageName,
    /// Of its manifest or index.
    pub digest: String,
    /// Whether kubestrap has pinned it against the kubelet's garbage collection.
    pub pinned: bool,
}

impl CommandResult for HostContents {
    fn text(&self) -> Option<String> {
        let images = self.images.iter().map(|it| {
            ["image", if it.pinned { "yes" } else { "no" }, &it.name.to_string()].map(String::from)
        });
        let kubelets =
            self.kubelets.iter().map(|it| ["kubelet", "-", &it.to_string()].map(String::from));
        Some(table(["KIND", "PINNED", "NAME"], images.chain(kubelets)))
    }
}

pub async fn status(host: &Host, socket: Option<CriSocket>) -> Result<HostContents> {
    Checks::require_root(host)?;
    let mut contents =
        HostContents { kubelets: kubelet::downloaded_versions(host)?, ..HostContents::default() };
    let runtime =
        match async { host.runtime(&socket.map_or_else(|| node::cri_socket(host), Ok)?).await }
            .await
        {
            Ok(runtime) => runtime,
            Err(error) => {
                host.events().note(format!("no images are listed: {error:#}"));
                return Ok(contents);
            }
        };
    contents.sandbox_image = runtime.status().await?.sandbox_image.and_then(|it| it.parse().ok());
    // containerd also lists each image under its id.
    for (name, image) in
        runtime.stored_images().await?.into_iter().filter(|(name, _)| name.contains('/'))
    {
        contents.images.extend(name.parse().ok().map(|name| HostImage {
            name,
            digest: image.digest,
            pinned: image.is_pinned_by_us,
        }));
    }
    Ok(contents)
}

/// Unpinning lifts only kubestrap's own pins.
pub async fn set_pinned(
    host: &Host,
    socket: Option<CriSocket>,
    names: &[ImageName],
    is_pinned: bool,
) -> Result<HostContents> {
    Checks::require_root(host)?;
    let runtime = host.runtime(&socket.clone().map_or_else(|| node::cri_socket(host), Ok)?).await?;
    let stored = runtime.stored_images().await?;
    let names: Vec<_> = names.iter().map(ToString::to_string).collect();
    if let Some(missing) = names.iter().find(|it| is_pinned && !stored.contains_key(*it)) {
        bail!(
            Failure::new(Code::Preflight, format!("this host has no image {missing}"))
                .next_step("import a bundle that has it")
        );
    }
    for name in names.iter().filter(|it| !stored.contains_key(*it)) {
        host.events().warn("image-missing", format!("this host has no image {name}"));
    }
    for name in names
        .iter()
        .filter(|name| stored.get(*name).is_some_and(|it| it.is_pinned_by_us != is_pinned))
    {
        if is_pinned { runtime.pin(name).await? } else { runtime.unpin(name).await? }
    }
    status(host, socket).await
}
