//! Reading certificates.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rcgen::PublicKeyData;
use sha2::{Digest, Sha256};
use x509_parser::prelude::{
    AttributeTypeAndValue, GeneralName, X509Certificate, parse_x509_certificate,
};
use x509_parser::public_key::PublicKey;

use super::key::PrivateKey;
use super::profile::{AltName, Profile, Usage};
use crate::config::{CaPin, KeyAlgorithm};

#[derive(Clone, Debug)]
pub struct Certificate {
    pub profile: Profile,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
    /// Whether it may sign certificates.
    pub is_ca: bool,
    /// `None` for a kind that we do not make.
    pub(super) key_algorithm: Option<KeyAlgorithm>,
    pin: CaPin,
    public_key: Vec<u8>,
    der: Vec<u8>,
}

impl Certificate {
    /// Every certificate in `pem`, of which there is at least one.
    pub fn parse_bundle(pem: &[u8]) -> Result<Vec<Self>> {
        // The parser's own errors may quote a key kept in the same file.
        let blocks = pem::parse_many(pem).ok().context("it is not valid PEM")?;
        let blocks = blocks.iter().filter(|block| block.tag() == "CERTIFICATE");
        let bundle: Vec<_> =
            blocks.map(|block| Self::from_der(block.contents())).collect::<Result<_>>()?;
        ensure!(!bundle.is_empty(), "it holds no certificate in PEM form");
        Ok(bundle)
    }

    pub fn from_der(der: &[u8]) -> Result<Self> {
        let (_, parsed) = parse_x509_certificate(der).context("a certificate in it is damaged")?;
        let may_sign = parsed.key_usage()?.is_none_or(|usage| usage.value.key_cert_sign());
        Ok(Self {
            profile: profile_of(&parsed)?,
            not_before: timestamp(parsed.validity().not_before.timestamp()),
            not_after: timestamp(parsed.validity().not_after.timestamp()),
            is_ca: parsed.is_ca() && may_sign,
            key_algorithm: key_algorithm_of(&parsed),
            pin: <[u8; 32]>::from(Sha256::digest(parsed.public_key().raw)).into(),
            public_key: parsed.public_key().subject_public_key.data.to_vec(),
            der: der.to_owned(),
        })
    }

    /// Of each certificate in a bundle. A damaged bundle has none.
    pub fn pins(pem: &[u8]) -> Vec<CaPin> {
        Self::parse_bundle(pem).iter().flatten().map(Self::pin).collect()
    }

    pub fn pin(&self) -> CaPin {
        self.pin
    }

    /// Why it is not valid at `now`, completing "the certificate ...".
    pub fn invalid_at(&self, now: Timestamp) -> Option<String> {
        if now < self.not_before {
            Some(format!("is not valid before {}", self.not_before))
        } else {
            (now > self.not_after).then(|| format!("expired at {}", self.not_after))
        }
    }

    pub(super) fn belongs_to(&self, key: &PrivateKey) -> bool {
        self.public_key == key.pair().der_bytes()
    }

    /// Names are compared byte for byte, as Go and rustls compare them.
    pub(super) fn is_signed_by(&self, issuer: &Self) -> bool {
        let (Ok((_, own)), Ok((_, signer))) =
            (parse_x509_certificate(&self.der), parse_x509_certificate(&issuer.der))
        else {
            return false;
        };
        issuer.is_ca
            && own.issuer().as_raw() == signer.subject().as_raw()
            && own.verify_signature(Some(signer.public_key())).is_ok()
    }

    pub fn is_signed_by_one_of(&self, bundle: &[u8]) -> bool {
        Self::parse_bundle(bundle).iter().flatten().any(|ca| self.is_signed_by(ca))
    }

    pub fn der(&self) -> &[u8] {
        &self.der
    }
}

/// The conventional "never expires", the last second of 9999, is past what a `Timestamp` holds.
fn timestamp(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX)
}

fn key_algorithm_of(parsed: &X509Certificate<'_>) -> Option<KeyAlgorithm> {
    let key = parsed.public_key().parsed().ok()?;
    Some(match (&key, key.key_size()) {
        (PublicKey::RSA(_), ..=2048) => KeyAlgorithm::Rsa2048,
        (PublicKey::RSA(_), ..=3072) => KeyAlgorithm::Rsa3072,
        (PublicKey::RSA(_), _) => KeyAlgorithm::Rsa4096,
        (PublicKey::EC(_), ..=256) => KeyAlgorithm::EcdsaP256,
        (PublicKey::EC(_), _) => KeyAlgorithm::EcdsaP384,
        _ => return None,
    })
}

fn profile_of(parsed: &X509Certificate<'_>) -> Result<Profile> {
    let text = |attribute: &AttributeTypeAndValue<'_>| attribute.as_str().ok().map(str::to_owned);
    let names = parsed.subject_alternative_name()?;
    let names = names.iter().flat_map(|names| &names.value.general_names);
    // A certificate that lists no usage is good for all.
    let (server, client) = parsed.extended_key_usage()?.map_or((true, true), |usage| {
        (usage.value.any || usage.value.server_auth, usage.value.any || usage.value.client_auth)
    });
    let usages = [server.then_some(Usage::Server), client.then_some(Usage::Client)];
    Ok(Profile {
        common_name: parsed.subject().iter_common_name().find_map(text).unwrap_or_default(),
        organizations: parsed.subject().iter_organization().filter_map(text).collect(),
        alt_names: names.filter_map(alt_name).collect(),
        usages: usages.into_iter().flatten().collect(),
    })
}

pub(super) fn alt_name(name: &GeneralName<'_>) -> Option<AltName> {
    match *name {
        GeneralName::DNSName(name) => Some(AltName::Dns(name.to_ascii_lowercase())),
        GeneralName::IPAddress(bytes) => (<[u8; 4]>::try_from(bytes).map(IpAddr::from))
            .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
            .map(|address| AltName::Ip(address.to_canonical()))
            .ok(),
        _ => None,
    }
}
