//! Several organizations in one subject. rcgen keeps one value per attribute type, so each after
//! the first goes in under a stand-in type of the same length, which is renamed in the encoded
//! certificate, both in what is signed and in the result.

use anyhow::{Result, ensure};
use rcgen::{DistinguishedName, DnType, KeyPair, PublicKeyData, SignatureAlgorithm, SigningKey};

/// The last arc of a stand-in has to fit in one byte.
const MOST: usize = 128;
const ORGANIZATION: [u8; 3] = [0x55, 0x04, 0x0a];

pub fn add(name: &mut DistinguishedName, organizations: &[String]) -> Result<()> {
    ensure!(organizations.len() <= MOST, "a certificate takes at most {MOST} organizations");
    for (index, organization) in (0..).zip(organizations) {
        let kind = match index {
            0 => DnType::OrganizationName,
            _ => DnType::CustomDnType(vec![2, 47, 127, index]),
        };
        name.push(kind, organization.as_str());
    }
    Ok(())
}

/// `der` with the stand-ins of `count` organizations renamed.
pub fn renamed(der: &[u8], count: usize) -> Vec<u8> {
    let mut der = der.to_owned();
    for index in (1..=u8::MAX).take(count.saturating_sub(1)) {
        // The object identifier 2.47.127.index, and the tag of the UTF8String after it.
        let stand_in = [0x06, 0x03, 0x7f, 0x7f, index, 0x0c];
        if let Some(start) = der.windows(stand_in.len()).position(|bytes| bytes == stand_in) {
            der[start + 2..start + 5].copy_from_slice(&ORGANIZATION);
        }
    }
    der
}

/// Signs a certificate as it will be once renamed.
pub struct RenamingSigner<'a> {
    pub key: &'a KeyPair,
    pub count: usize,
}

impl PublicKeyData for RenamingSigner<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.key.der_bytes()
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.key.algorithm()
    }
}

impl SigningKey for RenamingSigner<'_> {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        self.key.sign(&renamed(message, self.count))
    }
}
