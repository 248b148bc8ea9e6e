//! Whether the tokens, keys and certificates that the operator gives can be used.

use std::path::PathBuf;

use super::Checks;
use crate::config::{BootstrapToken, CertificateKey};

impl Checks<'_> {
    pub fn tokens(&mut self, requests: &[BootstrapToken]) {
        for token in
            requests.iter().filter_map(|it| it.token.as_ref()).filter(|it| it.is_published())
        {
            self.fail(
                "BootstrapToken",
                format!(
                    "token {} is from Kubernetes' documentation, so anyone could join with it; \
                 leave it out, or take one from `kubestrap token generate`",
                    token.id()
                ),
            );
        }
    }

    pub fn certificate_key(&mut self, key: Option<&CertificateKey>) {
        if key.is_some_and(CertificateKey::is_published) {
            self.fail(
                "CertificateKey",
                "the certificate key is from Kubernetes' documentation, so any holder of a token could \
                 read the CAs' keys; leave it out, or take one from `kubestrap certs certificate-key`",
            );
        }
    }

    /// `missing` is what only the holder of an external CA's key can provide.
    pub fn external_ca(&mut self, missing: &[PathBuf]) {
        if !missing.is_empty() {
            let files: String =
                missing.iter().map(|path| format!("\n  {}", path.display())).collect();
            let message = format!(
                "a CA is here without its key, so it is external; have it issue these, or put its key back:{files}"
            );
            self.fail("ExternalCA", message);
        }
    }

    pub fn external_faults(&mut self, faults: Vec<String>) {
        faults.iter().for_each(|fault| self.fail("ExternalCA", fault));
    }
}
