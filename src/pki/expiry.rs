//! When the node's certificates expire. Nothing here minds that one already has.

use std::path::Path;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::files::first_of;
use super::{Authority, Certificate, Pki, Renewable};

/// A certificate with less than this left needs someone's attention.
pub const NOTICE_DAYS: i64 = 30;

pub struct Expiry {
    pub name: &'static str,
    /// `None` if the certificate is missing.
    pub date: Option<Timestamp>,
    /// `None` for a CA.
    pub signer: Option<Authority>,
    pub is_external: bool,
}

impl Pki<'_> {
    pub fn certificate_expiries(&self, kubeconfig_directory: &Path) -> Result<Vec<Expiry>> {
        let expiry = |what: Renewable| {
            let date = self.certificate_of(what, kubeconfig_directory)?.map(|it| it.not_after);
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
            let path = ca.paths(self.directory()).certificate;
            let date = self.certificate_in(&path)?.map(|it| it.not_after);
            Ok(Expiry { name: ca.name(), date, signer: None, is_external: self.is_external(ca) })
        };
        let mut all = self.authorities().map(expiry).collect::<Result<Vec<_>>>()?;
        all.sort_by_key(|entry| entry.name);
        Ok(all)
    }

    /// The one in use. `None` if it is missing.
    pub fn certificate_of(
        &self,
        what: Renewable,
        kubeconfig_directory: impl AsRef<Path>,
    ) -> Result<Option<Certificate>> {
        let path = match what {
            Renewable::Leaf(leaf) => {
                return self.certificate_in(&leaf.paths(self.directory()).certificate);
            }
            Renewable::Kubeconfig(file) => file.path(&kubeconfig_directory),
        };
        let given = self.certificate_in_kubeconfig(&path)?;
        if what != Renewable::KUBELET || given.is_none() {
            return Ok(given);
        }
        Ok(self.kubelets_own_copy(kubeconfig_directory.as_ref())?.or(given))
    }

    pub(super) fn certificate_in_kubeconfig(&self, path: &Path) -> Result<Option<Certificate>> {
        let Some(kubeconfig) = self.host.kubeconfig(path)? else { return Ok(None) };
        kubeconfig.client_certificate()?.map(|pem| first_of(path, &pem)).transpose()
    }

    /// One that cannot be read does not.
    pub fn ends_within(
        &self,
        days: i64,
        what: Renewable,
        kubeconfig_directory: impl AsRef<Path>,
    ) -> bool {
        let found = self.certificate_of(what, kubeconfig_directory).ok().flatten();
        found.is_some_and(|it| {
            it.not_after.duration_since(Timestamp::now()) < SignedDuration::from_hours(days * 24)
        })
    }

    pub fn has_expired(&self, what: Renewable, kubeconfig_directory: impl AsRef<Path>) -> bool {
        self.ends_within(0, what, kubeconfig_directory)
    }

    pub(super) fn certificate_in(&self, path: &Path) -> Result<Option<Certificate>> {
        self.host.read(path)?.map(|pem| first_of(path, &pem)).transpose()
    }
}
