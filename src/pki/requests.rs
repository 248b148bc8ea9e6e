//! Keys and signing requests, for a CA whose key is kept elsewhere.

use std::path::Path;

use anyhow::{Result, bail};

use super::ca::request;
use super::{Authority, KubeconfigFile, Pki};
use crate::cluster::{Credentials, Kubeconfig};
use crate::config::ApiEndpoint;
use crate::error::{Code, Failure};
use crate::host::Visibility;

impl Pki<'_> {
    /// Writes nothing if any of the files exists: a key that is in use must not be replaced.
    pub async fn write_requests(
        &self,
        folder: &Path,
        node: &str,
        local: &ApiEndpoint,
    ) -> Result<()> {
        let leaves: Vec<_> = self.authorities().flat_map(Authority::leaves).collect();
        self.keys.prepare(leaves.len() + KubeconfigFile::ALL.len());
        let mut files = Vec::new();
        for leaf in leaves {
            let (key, path) = (self.keys.take().await?, leaf.paths(self.folder()).key);
            let request = request(&leaf.profile(self.cluster, node, local), &key)?;
            let request_path = path.with_extension("csr");
            files.extend([(path, key.pem().to_owned()), (request_path, request.into())]);
        }
        let ca = self.host.read(Authority::Cluster.paths(self.folder()).certificate)?;
        for file in KubeconfigFile::ALL {
            let (key, profile) = (self.keys.take().await?, file.profile(node));
            let kubeconfig = Kubeconfig::new(
                &self.cluster.cluster_name,
                &file.server(self.cluster, local),
                ca.as_deref().unwrap_or_default(),
                &profile.common_name,
                Credentials::Certificate { certificate: Vec::new(), key: key.pem().to_owned() },
            );
            let path = file.path(folder);
            let request_path = path.with_extension("conf.csr");
            files.push((path, kubeconfig.without_empty_certificates().to_yaml()?.into()));
            files.push((request_path, request(&profile, &key)?.into()));
        }
        if let Some((path, _)) = files.iter().find(|(path, _)| self.host.exists(path)) {
            let message = format!("{} exists, so nothing was written", path.display());
            let step = "name empty folders with --cert-dir and --kubeconfig-dir";
            bail!(Failure::new(Code::Failed, message).next_step(step));
        }
        for (path, content) in files {
            self.host.write(&path, content, Visibility::Private)?;
            self.host.events().step(format!("created {}", path.display()));
        }
        Ok(())
    }
}
