//! Kubeconfig files on this machine, and the clusters they lead to.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::Host;
use crate::io::kube::{Cluster, Kubeconfig};

impl Host {
    /// The kubeconfig exactly as it is written: the form to edit and write back.
    pub fn kubeconfig_as_written(&self, path: impl AsRef<Path>) -> Result<Option<Kubeconfig>> {
        let path = path.as_ref();
        let origin = path.display().to_string();
        self.read(path)?.map(|bytes| Kubeconfig::parse(&origin, &bytes)).transpose()
    }

    /// The kubeconfig with the files that it refers to embedded: the form to connect with.
    pub fn kubeconfig(&self, path: impl AsRef<Path>) -> Result<Option<Kubeconfig>> {
        let path = path.as_ref();
        let Some(mut kubeconfig) = self.kubeconfig_as_written(path)? else { return Ok(None) };
        let directory = path.parent().unwrap_or(Path::new(""));
        kubeconfig.embed(|file| self.require(directory.join(file)))?;
        Ok(Some(kubeconfig))
    }

    /// A client that is a dry run whenever this host is.
    pub async fn connect(
        &self,
        kubeconfig: &Kubeconfig,
        timeout: impl Into<Duration>,
    ) -> Result<Cluster> {
        let cluster = Cluster::connect(&self.events, kubeconfig, timeout).await?;
        Ok(if self.is_dry_run() { cluster.dry_run() } else { cluster })
    }
}
