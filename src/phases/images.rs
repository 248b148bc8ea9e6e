//! `config images`: the images that a control-plane node needs.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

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
    pub fn of(cluster: &ClusterConfiguration) -> Self {
        Self { output_type: OutputType::new("Images"), images: cluster.images() }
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
