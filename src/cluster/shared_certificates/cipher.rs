//! AES-256-GCM as kubeadm lays it out: the nonce, the ciphertext, the tag.

use anyhow::{Context, Result};
use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};

use crate::config::CertificateKey;
use crate::io::random;

pub fn generate_key() -> Result<CertificateKey> {
    random::bytes().map(CertificateKey::from)
}

pub fn seal(key: &CertificateKey, mut content: Vec<u8>) -> Result<Vec<u8>> {
    let nonce = RandomizedNonceKey::new(&AES_256_GCM, key.as_bytes())
        .and_then(|key| key.seal_in_place_append_tag(Aad::empty(), &mut content));
    let nonce = nonce.ok().context("encryption failed")?;
    Ok([&nonce.as_ref()[..], &content].concat())
}

/// `None` if `sealed` was made with another key, or is damaged.
pub fn open(key: &CertificateKey, sealed: &[u8]) -> Option<Vec<u8>> {
    let (nonce, rest) = sealed.split_at_checked(NONCE_LEN)?;
    let (nonce, mut content) = (Nonce::try_assume_unique_for_key(nonce).ok()?, rest.to_vec());
    let key = RandomizedNonceKey::new(&AES_256_GCM, key.as_bytes()).ok()?;
    key.open_in_place(nonce, Aad::empty(), &mut content).ok().map(|plain| plain.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_key_opens_a_whole_value() {
        let (key, other) = (generate_key().unwrap(), generate_key().unwrap());
        let sealed = seal(&key, b"pem".to_vec()).unwrap();
        assert_eq!(sealed.len(), 12 + 3 + 16);
        assert_eq!(open(&key, &sealed).unwrap(), b"pem");
        assert_eq!(open(&other, &sealed), None);
        assert_eq!(open(&key, &sealed[..30]), None);
        assert_eq!(open(&key, &sealed[..5]), None);
    }
}
