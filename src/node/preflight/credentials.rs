//! Whether the tokens, keys and certificates that the operator gives can be used.

use std::path::PathBuf;

use super::{Checks, Finding};
use crate::config::{BootstrapToken, CertificateKey};

impl Checks<'_> {
    pub fn tokens(&mut self, requests: &[BootstrapToken]) {
        let tokens = requests.iter().filter_map(|it| it.token.as_ref());
        for id in tokens.filter(|it| it.is_published()).map(|it| it.id()) {
            let message = format!(
                "token {id} is from Kubernetes' documentation, so anyone could join with it"
            );
            let step = "leave it out, or take one from `kubestrap token generate`";
            self.fail("BootstrapToken", message, step);
        }
    }

    pub fn certificate_key(&mut self, key: Option<&CertificateKey>) {
        if key.is_some_and(CertificateKey::is_published) {
            let message = "the certificate key is from Kubernetes' documentation, so any holder \
                 of a token could read the CAs' keys";
            let step = "leave it out, or take one from `kubestrap certs certificate-key`";
            self.fail("CertificateKey", message, step);
        }
    }

    /// `missing` is what only the holder of an external CA's key can provide.
    pub fn external_ca(&mut self, missing: &[PathBuf]) {
        if !missing.is_empty() {
            let files: String =
                missing.iter().map(|path| format!("\n  {}", path.display())).collect();
            let step = format!("have it issue these, or put its key back:{files}");
            self.fail("ExternalCA", "a CA is here without its key, so it is external", step);
        }
    }

    pub fn external_faults(&mut self, faults: Vec<String>) {
        self.add(faults.iter().map(|fault| Finding::failure("ExternalCA", fault)));
    }
}
