//! The kubeconfigs of administrators and of the node's components.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::ca::Ca;
use super::files::{cannot_use, foreign, must_be_supplied};
use super::key::PrivateKey;
use super::profile::Profile;
use super::{Authority, Certificate, KubeconfigFile, Pki};
use crate::config::ApiEndpoint;
use crate::io::host::FileMode;
use crate::io::kube::{Credentials, Kubeconfig};

impl Pki<'_> {
    pub async fn ensure_kubeconfig(
        &self,
        file: KubeconfigFile,
        directory: impl AsRef<Path>,
        node: &str,
        local: &ApiEndpoint,
    ) -> Result<()> {
        let (directory, ca) = (directory.as_ref(), self.authority(Authority::Cluster)?);
        let (path, wanted) = (file.path(directory), file.profile(node));
        let (shown, server) = (path.display(), file.server(self.cluster, local));

        let Some(mut kubeconfig) = self.host.kubeconfig_as_written(&path)? else {
            if ca.is_external() {
                bail!(must_be_supplied(&ca, &path, "is missing"));
            }
            let (cluster, user) = (&self.cluster.cluster_name, &wanted.common_name);
            let credentials = self.credentials(&ca, &wanted).await?;
            let kubeconfig = Kubeconfig::new(cluster, &server, &ca.pem, user, credentials);
            self.host.write(&path, kubeconfig.to_yaml()?, FileMode::Private)?;
            self.host.events().step(format!("created {shown}"));
            return Ok(());
        };

        // A file that it refers to and that is gone reads as empty, and so is fixed below.
        let mut content = kubeconfig.clone();
        content.embed(|file| Ok(self.host.read(directory.join(file))?.unwrap_or_default()))?;
        let mut corrections = Vec::new();
        if let Some(pem) = content.ca()? {
            let trusted = Certificate::parse_bundle(&pem).with_context(|| cannot_use(&path))?;
            if !ca.is_trusted_by(&trusted) {
                bail!(foreign(&ca, &path));
            }
        } else {
            kubeconfig.set_ca(&ca.pem);
            corrections.push("it had no CA".to_owned());
        }
        // Once kubelet.conf points at the kubelet's own certificate, the kubelet renews it.
        let is_rotated = file == KubeconfigFile::Kubelet
            && kubeconfig
                .client_certificate_file()
                .is_some_and(|f| self.host.exists(directory.join(f)));
        if !is_rotated && let Some(fault) = self.credentials_fault(&ca, &path, &content, &wanted)? {
            kubeconfig.set_credentials(self.credentials(&ca, &wanted).await?);
            corrections.push(fault);
        }
        if kubeconfig.server().ok() != Some(&server) {
            kubeconfig.set_server(&server);
            corrections.push(format!("its server is now {server}"));
        }

        if corrections.is_empty() {
            self.host.events().step(format!("kept {shown}"));
        } else {
            self.host.write(&path, kubeconfig.to_yaml()?, FileMode::Private)?;
            self.host.events().step(format!("corrected {shown}: {}", corrections.join("; ")));
        }
        Ok(())
    }

    fn credentials_fault(
        &self,
        ca: &Ca,
        path: &Path,
        kubeconfig: &Kubeconfig,
        wanted: &Profile,
    ) -> Result<Option<String>> {
        let Some(pem) = kubeconfig.client_certificate()? else {
            if ca.is_external() {
                bail!(must_be_supplied(ca, path, "has no client certificate"));
            }
            return Ok(Some("it had no client certificate".to_owned()));
        };
        let key = kubeconfig.client_key()?.map(|pem| PrivateKey::parse(&pem));
        let key = key.transpose().with_context(|| cannot_use(path))?;
        let fault = self.fault(ca, path, &pem, key.as_ref(), wanted)?;
        Ok(fault.map(|fault| format!("the old certificate {fault}")))
    }

    async fn credentials(&self, ca: &Ca, profile: &Profile) -> Result<Credentials> {
        let key = self.keys.take().await?;
        let certificate = self.issue(ca, profile, &key)?.into_bytes();
        Ok(Credentials::Certificate { certificate, key: key.pem().to_owned() })
    }
}
