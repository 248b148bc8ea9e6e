//! Bootstrap tokens, certificate keys and CA pins.

use std::fmt;
use std::str::FromStr;

use derive_more::{Display, From};

use super::{InvalidValue, invalid, stored_as_text};

/// Scripts replace it with `sed`, so it is the same as kubeadm's.
pub const EXAMPLE_TOKEN: &str = "abcdef.0123456789abcdef";
/// Those that Kubernetes' documentation shows.
const PUBLISHED_TOKENS: [&str; 7] = [
    EXAMPLE_TOKEN,
    "abcdef.1234567890abcdef",
    "07401b.f395accd246ae52d",
    "9a08jv.c0izixklcxtmnze7",
    "783bde.3f89s0fje9f38fhf",
    "5didvk.d09sbcov8ph2amjw",
    "8ewj1p.9r9hcjoqgajrj4gi",
];
const PUBLISHED_KEYS: [&str; 2] = [
    "e6a2eb8581237ab72a4f494f30285ec12a9694d750b9785706a83bfcbbbd2204",
    "f8902e114ef118304e561c3ecd4d0b543adc226b7a07f675f56564185ffe0c07",
];

/// A bootstrap token. It has no `Display`, so that it cannot reach a message by accident.
#[derive(Clone, PartialEq, Eq)]
pub struct Token {
    id: String,
    secret: String,
}

impl Token {
    /// The public half.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn secret(&self) -> &str {
        &self.secret
    }

    pub fn is_published(&self) -> bool {
        PUBLISHED_TOKENS.contains(&self.reveal().as_str())
    }

    /// The whole token, `id.secret`.
    pub fn reveal(&self) -> String {
        format!("{}.{}", self.id, self.secret)
    }
}

impl FromStr for Token {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let wrong = |fault: &str| {
            invalid!("{fault}; a token is 6 and 16 lower-case letters or digits joined by a dot")
        };
        let (id, secret) = text.split_once('.').ok_or_else(|| wrong("the token has no dot"))?;
        // Neither half is shown: they may have been swapped.
        for (name, half, length) in [("id", id, 6), ("secret", secret, 16)] {
            let fault = if half.chars().any(|c| c.is_ascii_uppercase()) {
                "has an upper-case letter".to_owned()
            } else if !half.chars().all(|c| c.is_ascii_alphanumeric()) {
                "has a character that is neither letter nor digit".to_owned()
            } else if half.len() != length {
                format!("has {} characters", half.len())
            } else {
                continue;
            };
            return Err(wrong(&format!("the token's {name} {fault}")));
        }
        Ok(Self { id: id.to_owned(), secret: secret.to_owned() })
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Token({}.<hidden>)", self.id)
    }
}

stored_as_text!(Token, reveal, {"type": "string", "format": "bootstrap-token"});

/// The AES-256 key of the uploaded certificates. Like a token, it has no `Display`.
#[derive(Clone, PartialEq, Eq, From)]
pub struct CertificateKey([u8; 32]);

impl CertificateKey {
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub fn is_published(&self) -> bool {
        PUBLISHED_KEYS.contains(&self.reveal().as_str())
    }

    /// The key as 64 hexadecimal digits.
    pub fn reveal(&self) -> String {
        hex::encode(self.0)
    }
}

impl FromStr for CertificateKey {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        decode_hex("a certificate key", text).map(Self)
    }
}

impl fmt::Debug for CertificateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CertificateKey(<hidden>)")
    }
}

stored_as_text!(CertificateKey, reveal, {"type": "string", "format": "certificate-key"});

/// The SHA-256 of a CA certificate's SubjectPublicKeyInfo.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, From)]
#[display("sha256:{}", hex::encode(_0))]
pub struct CaPin([u8; 32]);

impl FromStr for CaPin {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once(':') {
            Some((hash, digits)) if hash.eq_ignore_ascii_case("sha256") => {
                decode_hex("the hash after `sha256:`", digits).map(Self)
            }
            _ => Err(invalid!("a CA hash is `sha256:` followed by 64 hexadecimal digits")),
        }
    }
}

stored_as_text!(CaPin, to_string, {"type": "string", "format": "ca-pin"});

fn decode_hex(what: &str, digits: &str) -> Result<[u8; 32], InvalidValue> {
    let mut bytes = [0; 32];
    match (hex::decode_to_slice(digits, &mut bytes), digits.chars().count()) {
        (Ok(()), _) => Ok(bytes),
        (_, 64) => Err(invalid!("{what} may hold only the digits 0-9 and a-f")),
        (_, count) => Err(invalid!("{what} is 64 hexadecimal digits, not {count} characters")),
    }
}
