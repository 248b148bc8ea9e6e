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
            let date = match what {
                Renewable::Leaf(leaf) => self.date_in(&leaf.paths(self.folder()).certificate)?,
                Renewable::Kubeconfig(file) => {
                    self.date_in_kubeconfig(&file.path(kubeconfig_folder))?
                }
            };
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
            let date = self.date_in(&ca.paths(self.folder()).certificate)?;
            Ok(Expiry { name: ca.name(), date, signer: None, is_external: self.is_external(ca) })
        };
        let mut all = self.authorities().map(expiry).collect::<Result<Vec<_>>>()?;
        all.sort_by_key(|entry| entry.name);
        Ok(all)
    }

    fn date_in(&self, path: &Path) -> Result<Option<Timestamp>> {
        self.host.read(path)?.map(|pem| not_after(path, &pem)).transpose()
    }

    fn date_in_kubeconfig(&self, path: &Path) -> Result<Option<Timestamp>> {
        let Some(kubeconfig) = self.host.kubeconfig(path)? else { return Ok(None) };
        kubeconfig.client_certificate()?.map(|pem| not_after(path, &pem)).transpose()
    }
}

fn not_after(file: &Path, pem: &[u8]) -> Result<Timestamp> {
    Ok(Certificate::parse_bundle(pem).with_context(|| cannot_use(file))?[0].not_after)
}
