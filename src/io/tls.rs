//! The cryptography behind every TLS client.

use std::sync::Arc;

use anyhow::{Result, ensure};
use rcgen::{KeyPair, PublicKeyData};
use rustls::crypto::{CryptoProvider, KeyProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};
use x509_parser::prelude::{FromDer, X509Certificate};

/// rustls parses a client's certificate only to compare it with the key, and refuses X.509 v1,
/// which Kubernetes and etcd accept. It leaves that out for a key that does not tell its public half.
pub fn install_provider() {
    let provider = CryptoProvider { key_provider: &OpaqueKeys, ..aws_lc_rs::default_provider() };
    // Fails only if there is a provider already.
    let _ = provider.install_default();
}

/// A server would only say that the handshake failed.
pub fn require_pair(certificate_pem: &[u8], key_pem: &[u8]) -> Result<()> {
    ensure!(!are_mismatched(certificate_pem, key_pem), "the client key is not its certificate's");
    Ok(())
}

/// False for kinds that we cannot read, which a component may.
pub fn are_mismatched(certificate_pem: &[u8], key_pem: &[u8]) -> bool {
    match (certified_keys(certificate_pem), public_half(key_pem)) {
        (Some(certified), Some(own)) => !certified.is_empty() && !certified.contains(&own),
        _ => false,
    }
}

fn certified_keys(pem: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut keys = Vec::new();
    for der in CertificateDer::pem_slice_iter(pem) {
        let der = der.ok()?;
        let (_, certificate) = X509Certificate::from_der(&der).ok()?;
        keys.push(certificate.public_key().subject_public_key.data.to_vec());
    }
    Some(keys)
}

fn public_half(key_pem: &[u8]) -> Option<Vec<u8>> {
    let der = PrivateKeyDer::from_pem_slice(key_pem).ok()?;
    Some(KeyPair::try_from(der.secret_der()).ok()?.der_bytes().to_vec())
}

#[derive(Debug)]
struct OpaqueKeys;

#[derive(Debug)]
struct OpaqueKey(Arc<dyn SigningKey>);

impl KeyProvider for OpaqueKeys {
    fn load_private_key(
        &self,
        key: PrivateKeyDer<'static>,
    ) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Ok(Arc::new(OpaqueKey(aws_lc_rs::sign::any_supported_type(&key)?)))
    }
}

impl SigningKey for OpaqueKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_readable_key_of_another_certificate_is_a_mismatch() {
        let own = rcgen::generate_simple_self_signed([]).unwrap();
        let (certificate, key) = (own.cert.pem(), own.signing_key.serialize_pem());
        let other_key = KeyPair::generate().unwrap().serialize_pem();
        let both = format!("{certificate}{key}");
        assert!(are_mismatched(certificate.as_bytes(), other_key.as_bytes()));
        assert!(!are_mismatched(both.as_bytes(), both.as_bytes()));
        assert!(!are_mismatched(certificate.as_bytes(), b"no key"));
        assert!(!are_mismatched(b"no certificate", key.as_bytes()));
    }
}
