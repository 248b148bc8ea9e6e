//! The kubeconfigs of the node's components, of administrators and of other users.

use std::path::Path;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::ca::Ca;
use super::files::{certificates_in, foreign, key_in, must_be_supplied};
use super::profile::Profile;
use super::{Authority, KubeconfigFile, Pki};
use crate::config::{ApiEndpoint, Duration};
use crate::io::host::FileMode;
use crate::io::kube::{Credentials, Kubeconfig};

/// How a user authenticates.
pub enum Proof {
    Token(String),
    Certificate { groups: Vec<String>, validity: Duration },
}

impl Pki<'_> {
    pub async fn ensure_kubeconfig(
        &self,
        file: KubeconfigFile,
        directory: impl AsRef<Path>,
        node: &str,
        local: &ApiEndpoint,
    ) -> Result<()> {
        let directory = directory.as_ref();
        let ca = self.authority(Authority::Cluster)?;
        let (path, wanted) = (file.path(directory), file.profile(node));
        let validity = self.cluster.certificate_validity_period;
        let (shown, server) = (path.display(), file.server(self.cluster, local));

        let Some(mut kubeconfig) = self.host.kubeconfig_as_written(&path)? else {
            if ca.is_external() {
                bail!(must_be_supplied(&ca, &path, "is missing"));
            }
            let (cluster, user) = (&self.cluster.cluster_name, &wanted.common_name);
            let credentials = self.credentials(&ca, &wanted, validity).await?;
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
            let trusted = certificates_in(&path, &pem)?;
            if !ca.is_trusted_by(&trusted) {
                bail!(foreign(&ca, &path));
            }
        } else {
            kubeconfig.set_ca(&ca.pem);
            corrections.push("it had no CA".to_owned());
        }
        // Once kubelet.conf points at the kubelet's own certificate, the kubelet renews it.
        let referred = kubeconfig.client_certificate_file().map(|it| directory.join(it));
        let is_rotated =
            file == KubeconfigFile::Kubelet && referred.is_some_and(|it| self.host.exists(it));
        if !is_rotated && let Some(fault) = self.credentials_fault(&ca, &path, &content, &wanted)? {
            kubeconfig.set_credentials(self.credentials(&ca, &wanted, validity).await?);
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

    pub async fn user_kubeconfig(
        &self,
        name: &str,
        proof: Proof,
        server: &str,
    ) -> Result<Kubeconfig> {
        let ca = self.authority(Authority::Cluster)?;
        let credentials = match proof {
            Proof::Token(token) => Credentials::Token(token),
            Proof::Certificate { groups, validity } => {
                let profile = Profile { organizations: groups, ..Profile::client(name, None) };
                self.credentials(&ca, &profile, validity).await?
            }
        };
        Ok(Kubeconfig::new(&self.cluster.cluster_name, server, &ca.pem, name, credentials))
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
        let key = key_in(path, kubeconfig.client_key()?)?;
        let fault = self.fault(ca, path, &pem, key.as_ref(), wanted)?;
        Ok(fault.map(|fault| format!("the old certificate {fault}")))
    }

    async fn credentials(
        &self,
        ca: &Ca,
        profile: &Profile,
        validity: Duration,
    ) -> Result<Credentials> {
        let key = self.keys.take().await?;
        let certificate = ca.issue(profile, &key, Timestamp::now(), validity)?.into_bytes();
        Ok(Credentials::Certificate { certificate, key: key.pem().to_owned() })
    }
}
