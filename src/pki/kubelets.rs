//! The kubelet's client certificate. Once a kubelet has started, it prefers its own copy to the one
//! in kubelet.conf.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;

use super::{Certificate, KubeconfigFile, Pki, Renewable};
use crate::components::kubelet;
use crate::components::static_pods::{self, Component};
use crate::io::host::{FileMode, paths};

const SIGNING_KEY_FLAGS: [&str; 2] =
    ["cluster-signing-key-file", "cluster-signing-kubelet-client-key-file"];

impl Pki<'_> {
    pub(super) fn kubelets_own_copy(
        &self,
        kubeconfig_directory: &Path,
    ) -> Result<Option<Certificate>> {
        if kubeconfig_directory != Path::new(paths::KUBERNETES)
            || !kubelet::rotates_certificates(self.host)?
        {
            return Ok(None);
        }
        self.certificate_in(&kubelet::own_certificate(self.host)?)
    }

    /// Whether kubelet.conf has a newer certificate than the one that the kubelet uses.
    pub fn kubelets_certificate_was_replaced(&self, directory: &Path) -> Result<bool> {
        let given = self.certificate_in_kubeconfig(&KubeconfigFile::Kubelet.path(directory))?;
        Ok(given.zip(self.kubelets_own_copy(directory)?).is_some_and(|(given, own)| {
            given.der() != own.der()
                && (given.not_before >= own.not_before || given.not_after > own.not_after)
        }))
    }

    /// Makes such a certificate the kubelet's own, for its next start. Returns whether there was one.
    pub fn install_kubelets_certificate(&self, directory: &Path) -> Result<bool> {
        let kubeconfig = self.host.kubeconfig(KubeconfigFile::Kubelet.path(directory))?;
        let Some(kubeconfig) = kubeconfig else { return Ok(false) };
        if !self.kubelets_certificate_was_replaced(directory)? {
            return Ok(false);
        }
        let parts = [kubeconfig.client_certificate()?, kubeconfig.client_key()?]
            .map(Option::unwrap_or_default);
        let link = kubelet::own_certificate(self.host)?;
        kubelet::write_credential(self.host, &link, &parts.join(&b'\n'), FileMode::Private)?;
        self.host
            .events()
            .step(format!("installed the certificate of kubelet.conf as {}", link.display()));
        Ok(true)
    }

    /// Whether the kubelet asks for a new certificate, and something signs it.
    pub fn kubelet_renews_itself(&self, directory: &Path) -> Result<bool> {
        if !kubelet::rotates_certificates(self.host)? {
            return Ok(false);
        }
        if let Some(manager) = static_pods::read(self.host, Component::ControllerManager)? {
            let has_key = |flag: &&str| {
                static_pods::flag_value(&manager, flag).is_some_and(|it| !it.is_empty())
            };
            return Ok(SIGNING_KEY_FLAGS.iter().any(has_key));
        }
        // A worker cannot see the signer. It can see whether its certificate came from one.
        let path = KubeconfigFile::Kubelet.path(directory);
        let Some(kubeconfig) = self.host.kubeconfig_as_written(&path)? else { return Ok(false) };
        let file = kubeconfig.client_certificate_file();
        if file.is_some_and(|it| it.ends_with(kubelet::CURRENT_CERTIFICATE)) {
            return Ok(true);
        }
        let both = self.certificate_in_kubeconfig(&path)?.zip(self.kubelets_own_copy(directory)?);
        Ok(both.is_some_and(|(given, own)| own.not_before > given.not_before))
    }

    /// When the kubelet's certificate ends, unless the kubelet can be left to renew it. It does so
    /// before nine tenths of its time have passed, however short that is.
    pub fn unattended_kubelet_expiry(&self, directory: &Path) -> Result<Option<Timestamp>> {
        let Some(own) = self.certificate_of(Renewable::KUBELET, directory)? else {
            return Ok(None);
        };
        let is_overdue = own.not_after.duration_since(Timestamp::now())
            < own.not_after.duration_since(own.not_before) / 11;
        Ok((is_overdue || !self.kubelet_renews_itself(directory)?).then_some(own.not_after))
    }
}
