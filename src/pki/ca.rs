//! Signing with a certificate authority, and checking what it signed.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyUsagePurpose, SanType,
};
use time::OffsetDateTime;

use super::certificate::Certificate;
use super::key::PrivateKey;
use super::organizations::{self, RenamingSigner};
use super::profile::{AltName, Profile, Usage};
use crate::config::Duration;
use crate::io::random;
use crate::report::error::{Code, Failure};

/// Lets a node whose clock is a little behind accept a new certificate.
const BACKDATING: SignedDuration = SignedDuration::from_mins(5);

pub struct Ca {
    pub path: PathBuf,
    pub pem: Vec<u8>,
    /// All are trusted; the first one signs.
    bundle: Vec<Certificate>,
    key: Option<PrivateKey>,
}

impl Ca {
    /// Makes the checks that rcgen leaves out before it signs. Without a key the CA is external.
    pub fn new(
        path: PathBuf,
        pem: Vec<u8>,
        key: Option<PrivateKey>,
        now: Timestamp,
    ) -> Result<Self> {
        let file = path.display();
        let bundle =
            Certificate::parse_bundle(&pem).with_context(|| format!("cannot use {file}"))?;
        let own = &bundle[0];
        ensure!(own.is_ca, "{file} is not a CA: it may not sign certificates");
        if let Some(fault) = own.invalid_at(now) {
            let message = format!("the CA {file} {fault}, and this host's clock says {now:.0}");
            bail!(
                Failure::new(Code::Failed, message)
                    .next_step("set the clock if it is wrong; otherwise replace the CA")
            );
        }
        if key.as_ref().is_some_and(|key| !own.belongs_to(key)) {
            let key = path.with_extension("key");
            let message = format!("{} is not the key of {file}", key.display());
            bail!(
                Failure::new(Code::Failed, message)
                    .next_step("copy both files from a control-plane node or a backup")
            );
        }
        Ok(Self { path, pem, bundle, key })
    }

    /// The PEM certificate of a new CA.
    pub fn self_signed(
        profile: &Profile,
        key: &PrivateKey,
        now: Timestamp,
        validity: Duration,
    ) -> Result<String> {
        let mut parameters = parameters(profile, now, validity)?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.key_usages.push(KeyUsagePurpose::KeyCertSign);
        Ok(parameters.self_signed(key.pair())?.pem())
    }

    pub fn is_external(&self) -> bool {
        self.key.is_none()
    }

    /// How long `old` was asked to last, if that can be told.
    pub fn validity_of(&self, old: &Certificate) -> Option<Duration> {
        let span = old.not_after.duration_since(old.not_before);
        let backdated = span - BACKDATING;
        // An older kubeadm starts each certificate when its CA starts, however much later it is made.
        let is_round = |it: SignedDuration| it.as_secs() % 3600 < 2 || it.as_secs() % 3600 > 3598;
        if old.not_before == self.bundle[0].not_before
            && !is_round(backdated)
            && span.as_hours() >= 365 * 24
        {
            return None;
        }
        let asked = if backdated.is_positive() { backdated } else { span };
        Some(Duration::from_secs(asked.as_secs().try_into().ok()?))
    }

    /// A PEM certificate for `key`.
    pub fn issue(
        &self,
        profile: &Profile,
        key: &PrivateKey,
        now: Timestamp,
        validity: Duration,
    ) -> Result<String> {
        let (own, file) = (&self.bundle[0], self.path.display());
        let signer =
            self.key.as_ref().with_context(|| format!("{file} has no key to sign with"))?;
        let count = profile.organizations.len();
        let signer = RenamingSigner { key: signer.pair(), count };
        let issuer = Issuer::from_ca_cert_der(&own.der().into(), signer)
            .with_context(|| format!("cannot sign with {file}"))?;
        let mut parameters = parameters(profile, now, validity)?;
        parameters.is_ca = IsCa::ExplicitNoCa;
        parameters.use_authority_key_identifier_extension = true;
        let issued =
            organizations::renamed(parameters.signed_by(key.pair(), &issuer)?.der(), count);
        // rcgen keeps one value per attribute of a name, and nothing accepts a shortened issuer.
        if !Certificate::from_der(&issued)?.is_signed_by(own) {
            let message = format!(
                "cannot sign with {file}: its subject repeats an attribute, such as OU or DC, \
                 or its kind of key is not supported"
            );
            bail!(Failure::new(Code::Failed, message).next_step(
                "use it as an external CA: move its key away and supply the certificates"
            ));
        }
        let layout = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        Ok(pem::encode_config(&pem::Pem::new("CERTIFICATE", issued), layout))
    }

    /// The certificates that lead from the first of `chain` to this CA, if it signed that one.
    pub fn path_from<'a>(&self, chain: &'a [Certificate]) -> Option<Vec<&'a Certificate>> {
        let mut path = vec![chain.first()?];
        while path.len() <= chain.len() {
            let last = path[path.len() - 1];
            if self.bundle.iter().any(|anchor| last.is_signed_by(anchor)) {
                return Some(path);
            }
            path.push(chain[1..].iter().find(|next| last.is_signed_by(next))?);
        }
        None
    }

    /// Whether `bundle` holds this CA, or the one above it.
    pub fn is_trusted_by(&self, bundle: &[Certificate]) -> bool {
        let vouches = |trusted: &Certificate| {
            self.bundle.iter().any(|own| own.pin() == trusted.pin() || own.is_signed_by(trusted))
        };
        bundle.iter().any(vouches)
    }
}

/// A PEM signing request, for a profile with at most one organization.
pub fn request(profile: &Profile, key: &PrivateKey) -> Result<String> {
    Ok(names_and_usages(profile)?.serialize_request(key.pair())?.pem()?)
}

fn parameters(profile: &Profile, now: Timestamp, validity: Duration) -> Result<CertificateParams> {
    let date = |time: Timestamp| OffsetDateTime::from_unix_timestamp(time.as_second());
    let mut parameters = names_and_usages(profile)?;
    parameters.not_before = date(now.checked_sub(BACKDATING)?)?;
    parameters.not_after = date(now.checked_add(validity.to_std())?)?;
    // rcgen's own serial follows from the key, so it would repeat when a key is certified again.
    parameters.serial_number = Some(Vec::from(random::bytes::<16>()?).into());
    Ok(parameters)
}

fn names_and_usages(profile: &Profile) -> Result<CertificateParams> {
    let mut parameters = CertificateParams::default();
    parameters.key_usages =
        vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyEncipherment];
    for usage in &profile.usages {
        parameters.extended_key_usages.push(match usage {
            Usage::Server => ExtendedKeyUsagePurpose::ServerAuth,
            Usage::Client => ExtendedKeyUsagePurpose::ClientAuth,
        });
    }
    let mut subject = DistinguishedName::new();
    organizations::add(&mut subject, &profile.organizations)?;
    subject.push(DnType::CommonName, profile.common_name.as_str());
    parameters.distinguished_name = subject;
    for name in &profile.alt_names {
        parameters.subject_alt_names.push(match name {
            AltName::Dns(name) => SanType::DnsName(name.as_str().try_into()?),
            AltName::Ip(address) => SanType::IpAddress(*address),
        });
    }
    Ok(parameters)
}
