//! When the node's certificates expire. Nothing here minds that one already has.

use std::path::Path;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::files::cannot_use;
use super::{Authority, Certificate, Pki, Renewable};

pub struct Expiry {
    pub name: &'static str,
    /// `None` if the certificate is missing.
    pub date: Option<Timestamp>,
    /// `None` for a CA.
    pub signer: Option<Authority>,
    pub is_external: bool,
}

impl Pki<'_> {
    pub fn certificate_expiries(&self, kubeconfig_folder: &Path) -> Result<Vec<Expiry>> {
        let expiry = |what: Renewable| {
            let date = self.certificate_of(what, kubeconfig_folder)?.map(|it| it.not_after);
            let (signer, is_external) =
                (Some(what.authority()), self.is_external(what.authority()));
            Ok(Expiry { name: what.name(), date, signer, is_external })
        };
        let all = Renewable::ALL.into_iter();
        all.filter(|what| what.authority().is_used_by(self.cluster)).map(expiry).collect()
    }

    /// In name order.
    pub fn authority_expiries(&self) -> Result<Vec<Expiry>> {
        let expiry = |ca: Authority| {
            let date =
                self.certificate_in(&ca.paths(self.folder()).certificate)?.map(|it| it.not_after);
            Ok(Expiry { name: ca.name(), date, signer: None, is_external: self.is_external(ca) })
        };
        let mut all = self.authorities().map(expiry).collect::<Result<Vec<_>>>()?;
        all.sort_by_key(|entry| entry.name);
        Ok(all)
    }

    /// `None` if it is missing.
    pub fn certificate_of(
        &self,
        what: Renewable,
        kubeconfig_folder: impl AsRef<Path>,
    ) -> Result<Option<Certificate>> {
        let path = match what {
            Renewable::Leaf(leaf) => {
                return self.certificate_in(&leaf.paths(self.folder()).certificate);
            }
            Renewable::Kubeconfig(file) => file.path(kubeconfig_folder),
        };
        let Some(kubeconfig) = self.host.kubeconfig(&path)? else { return Ok(None) };
        kubeconfig.client_certificate()?.map(|pem| first_of(&path, &pem)).transpose()
    }

    /// One that cannot be read has not.
    pub fn has_expired(&self, what: Renewable, kubeconfig_folder: impl AsRef<Path>) -> bool {
        let found = self.certificate_of(what, kubeconfig_folder).ok().flatten();
        found.is_some_and(|it| it.not_after < Timestamp::now())
    }

    /// Whether it has expired, or will before anyone has time to see to it.
    pub fn needs_renewal(&self, what: Renewable, kubeconfig_folder: impl AsRef<Path>) -> bool {
        let found = self.certificate_of(what, kubeconfig_folder).ok().flatten();
        found.is_some_and(|it| it.not_after.duration_since(Timestamp::now()).as_hours() < 24)
    }

    /// When the kubelet's certificate ends, if the kubelet should have renewed it by now. It does
    /// so before nine tenths of its time have passed, however short that is.
    pub fn overdue_kubelet(
        &self,
        kubeconfig_folder: impl AsRef<Path>,
    ) -> Result<Option<Timestamp>> {
        let is_overdue = |it: &Certificate| {
            it.not_after.duration_since(Timestamp::now())
                < it.not_after.duration_since(it.not_before) / 11
        };
        Ok(self
            .certificate_of(Renewable::KUBELET, kubeconfig_folder)?
            .filter(is_overdue)
            .map(|it| it.not_after))
    }

    pub(super) fn certificate_in(&self, path: &Path) -> Result<Option<Certificate>> {
        self.host.read(path)?.map(|pem| first_of(path, &pem)).transpose()
    }
}

fn first_of(file: &Path, pem: &[u8]) -> Result<Certificate> {
    Ok(Certificate::parse_bundle(pem).with_context(|| cannot_use(file))?.remove(0))
}
