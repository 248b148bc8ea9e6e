//! Private keys.

use anyhow::{Context, Result};
use rcgen::{KeyPair, PublicKeyData, RsaKeySize};

use crate::config::KeyAlgorithm;

pub struct PrivateKey {
    pair: KeyPair,
    /// As it was read: rcgen would write a PKCS#1 or SEC1 key back under a PKCS#8 label.
    pem: Vec<u8>,
}

impl PrivateKey {
    pub fn generate(algorithm: KeyAlgorithm) -> Result<Self> {
        let rsa = |size| KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, size);
        let pair = match algorithm {
            KeyAlgorithm::Rsa2048 => rsa(RsaKeySize::_2048),
            KeyAlgorithm::Rsa3072 => rsa(RsaKeySize::_3072),
            KeyAlgorithm::Rsa4096 => rsa(RsaKeySize::_4096),
            KeyAlgorithm::EcdsaP256 => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256),
            KeyAlgorithm::EcdsaP384 => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384),
        };
        let pair = pair.with_context(|| format!("cannot generate an {algorithm} key"))?;
        Ok(Self { pem: pair.serialize_pem().into_bytes(), pair })
    }

    /// Reads the first PKCS#1, SEC1 or PKCS#8 key, passing over other blocks.
    pub fn parse(pem: &[u8]) -> Result<Self> {
        // The parser's own errors may quote the key.
        let blocks = pem::parse_many(pem).unwrap_or_default();
        let block = blocks.iter().find(|block| block.tag().ends_with("PRIVATE KEY"));
        let der = block.context("it holds no private key in PEM form")?.contents();
        let pair = KeyPair::try_from(der).ok();
        let pair = pair.context("its key is encrypted, damaged or of an unsupported kind")?;
        Ok(Self { pair, pem: pem.to_owned() })
    }

    pub fn pem(&self) -> &[u8] {
        &self.pem
    }

    pub fn public_pem(&self) -> String {
        self.pair.public_key_pem()
    }

    /// Whether one of the blocks of `pem` is this key's public half, in any of its encodings.
    pub fn has_public_half_in(&self, pem: &[u8]) -> bool {
        let public = self.pair.der_bytes();
        let holds = |der: &[u8]| der.windows(public.len()).any(|part| part == public);
        pem::parse_many(pem).unwrap_or_default().iter().any(|block| holds(block.contents()))
    }

    pub(super) fn pair(&self) -> &KeyPair {
        &self.pair
    }
}
