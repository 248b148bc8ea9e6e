//! `config images`: the images that a control-plane node and the addons need.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::cluster::addons::Source;
use crate::config::{ClusterConfiguration, CriSocket, PullPolicy};
use crate::io::host::Host;
use crate::node::preflight;
use crate::report::error::{Code, Failure};
use crate::report::output_type::OutputType;
use crate::report::result::CommandResult;

#[derive(Serialize, JsonSchema)]
pub struct Images {
    #[serde(flatten)]
    output_type: OutputType,
    /// Each with its registry and tag.
    images: Vec<String>,
}

impl CommandResult for Images {
    fn text(&self) -> Option<String> {
        Some(self.images.join("\n"))
    }
}

impl Images {
    pub async fn of(host: &Host, cluster: &ClusterConfiguration) -> Result<Self> {
        let (mut images, sources) =
            (cluster.images(), Source::load_all(host, cluster.addons.iter().flatten(), None)?);
        let mut of_addons = Source::images(&sources, &cluster.kubernetes_version).await?;
        of_addons.retain(|it| !images.contains(it));
        images.extend(of_addons);
        Ok(Self { output_type: OutputType::new("Images"), images })
    }

    pub async fn pull(
        &self,
        host: &Host,
        socket: Option<CriSocket>,
        policy: PullPolicy,
    ) -> Result<()> {
        let socket = socket.map_or_else(|| host.detect_cri_socket(), Ok)?;
        // Here a pull is the work itself, not a check that a flag could ignore.
        let pulled = preflight::pull_only(host, &socket, &self.images, policy).await;
        pulled.map_err(|error| Failure::new(Code::Failed, format!("{error:#}")).into())
    }
}
