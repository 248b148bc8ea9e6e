//! Keys and signing requests, for a CA whose key is kept elsewhere.

use std::path::Path;

use anyhow::{Result, bail};

use super::ca::request;
use super::{Authority, KubeconfigFile, Pki, Renewable};
use crate::config::ApiEndpoint;
use crate::io::host::{FileMode, paths};
use crate::io::kube::{Credentials, Kubeconfig};
use crate::report::error::{Code, Failure};

/// The node that the certificates are for.
pub struct Requester<'a> {
    pub name: &'a str,
    pub local: &'a ApiEndpoint,
    /// A worker has no API server of its own, so its kubelet talks to this one.
    pub server_of_worker: Option<String>,
    /// The certificates that are to be replaced. Their names and servers are kept.
    pub present: Option<Pki<'a>>,
}

impl Pki<'_> {
    fn present_server(&self, node: &Requester<'_>, file: KubeconfigFile) -> Option<String> {
        let host = node.present.as_ref()?.host;
        let kubeconfig = host.kubeconfig_as_written(file.path(paths::KUBERNETES)).ok()??;
        Some(kubeconfig.server().ok()?.to_owned())
    }

    /// Writes nothing if any of the files exists: a key that is in use must not be replaced.
    pub async fn write_requests(
        &self,
        chosen: &[Renewable],
        directory: &Path,
        node: &Requester<'_>,
    ) -> Result<()> {
        self.keys.prepare(chosen.len());
        let ca = self.host.read(Authority::Cluster.paths(self.directory()).certificate)?;
        let mut files = Vec::new();
        for &what in chosen {
            let key = self.keys.take().await?;
            let mut profile = what.profile(self.cluster, node.name, node.local);
            if let Some(present) = &node.present
                && let Ok(Some(old)) = present.certificate_of(what, paths::KUBERNETES)
            {
                profile.alt_names.extend(old.profile.alt_names);
            }
            let request = request(&profile, &key)?.into_bytes();
            match what {
                Renewable::Leaf(leaf) => {
                    let path = leaf.paths(self.directory()).key;
                    files.extend([
                        (path.with_extension("csr"), request),
                        (path, key.pem().to_owned()),
                    ]);
                }
                Renewable::Kubeconfig(file) => {
                    let server = self.present_server(node, file).or(node.server_of_worker.clone());
                    let kubeconfig = Kubeconfig::new(
                        &self.cluster.cluster_name,
                        &server.unwrap_or_else(|| file.server(self.cluster, node.local)),
                        ca.as_deref().unwrap_or_default(),
                        &profile.common_name,
                        Credentials::Certificate {
                            certificate: Vec::new(),
                            key: key.pem().to_owned(),
                        },
                    );
                    let (path, text) =
                        (file.path(directory), kubeconfig.without_empty_certificates().to_yaml()?);
                    files.extend([(path.with_extension("conf.csr"), request), (path, text.into())]);
                }
            }
        }
        if let Some((path, _)) = files.iter().find(|(path, _)| self.host.exists(path)) {
            let message = format!("{} exists, so nothing was written", path.display());
            let step = "name empty directories with --cert-dir and --kubeconfig-dir";
            bail!(Failure::new(Code::Failed, message).next_step(step));
        }
        for (path, content) in files {
            self.host.write(&path, content, FileMode::Private)?;
            self.host.events().step(format!("created {}", path.display()));
        }
        Ok(())
    }
}
