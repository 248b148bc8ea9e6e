//! `certs check-expiration`.

use std::path::Path;

use anyhow::{Result, bail};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::renew;
use crate::config::Duration;
use crate::io::host::{Host, paths};
use crate::node::health::{self, Outdated};
use crate::pki::{Authority, Expiry, Pki, Renewable};
use crate::report::error::{Code, Failure};
use crate::report::output_type::OutputType;
use crate::report::result::CommandResult;
use crate::report::table::{remaining, table};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CertificateExpiry {
    #[serde(flatten)]
    output_type: OutputType,
    /// Those in the certificates directory and in the kubeconfigs, apart from the CAs.
    certificates: Vec<Entry>,
    /// The CAs that sign them.
    certificate_authorities: Vec<Entry>,
    #[serde(skip)]
    now: Timestamp,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Entry {
    /// As `certs renew` takes it.
    name: &'static str,
    /// In RFC 3339; null if the certificate is missing.
    #[schemars(with = "Option<String>")]
    expiration_date: Option<Timestamp>,
    /// The seconds left; negative once it has expired.
    residual_time: i64,
    /// Whether its CA's key is kept elsewhere, so that this node cannot renew it.
    externally_managed: bool,
    /// The CA that signs it. Absent for a CA and for a missing certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    ca_name: Option<&'static str>,
    /// Whether its file does not exist.
    missing: bool,
}

impl CertificateExpiry {
    pub fn read(pki: &Pki<'_>, directory: &Path, kubeconfigs: &Path) -> Result<Self> {
        let certificates = pki.certificate_expiries(kubeconfigs)?;
        let (authorities, now) = (pki.authority_expiries()?, Timestamp::now());
        if certificates.iter().chain(&authorities).all(|entry| entry.date.is_none()) {
            let message = format!("{} holds no certificates", directory.display());
            let step = "run this on a control-plane node, or pass --cert-dir";
            bail!(Failure::new(Code::Failed, message).next_step(step));
        }
        let entries = |all: &[Expiry]| all.iter().map(|it| Entry::new(it, now)).collect();
        Ok(Self {
            output_type: OutputType::new("CertificateExpirationInfo"),
            certificates: entries(&certificates),
            certificate_authorities: entries(&authorities),
            now,
        })
    }

    /// Says what kubeadm's tables have no place for. With `within`, fails if anything needs attention.
    pub async fn check(
        &self,
        host: &Host,
        pki: &Pki<'_>,
        kubeconfigs: &Path,
        within: Option<Duration>,
    ) -> Result<()> {
        if let Some(own) = pki.certificate_of(Renewable::KUBELET, kubeconfigs).ok().flatten() {
            let renews = pki.kubelet_renews_itself(kubeconfigs)?;
            let renewer = if renews { "it renews by itself" } else { "nothing renews" };
            host.events().note(format!(
                "the kubelet's client certificate, which {renewer}, ends at {}",
                own.not_after
            ));
        }
        let is_own = kubeconfigs == Path::new(paths::KUBERNETES);
        let outdated = if is_own { health::with_replaced_kubeconfig(host).await } else { None };
        if let Some(Outdated { message, next_step }) = outdated {
            if within.is_some() {
                bail!(Failure::new(Code::Unhealthy, message).next_step(next_step));
            }
            host.events().warn("certificate-not-in-use", format!("{message}; {next_step}"));
        }
        match within {
            Some(within) => self.require_valid_for(pki, kubeconfigs, within),
            None => Ok(()),
        }
    }

    fn require_valid_for(&self, pki: &Pki<'_>, kubeconfigs: &Path, within: Duration) -> Result<()> {
        let all = self.certificates.iter().chain(&self.certificate_authorities);
        let dated = all.filter_map(|entry| Some((entry.name, entry.expiration_date?)));
        let kubelet =
            pki.unattended_kubelet_expiry(kubeconfigs)?.map(|end| (Renewable::KUBELET.name(), end));
        let limit = self.now.checked_add(within.to_std())?;
        let ending: Vec<_> =
            dated.chain(kubelet).filter(|(_, end)| *end <= limit).map(|(name, _)| name).collect();
        if !ending.is_empty() {
            let message =
                format!("these have expired, or will by {limit:.0}: {}", ending.join(", "));
            let step = match pki.is_external(Authority::Cluster) {
                true => renew::REPLACE,
                false => "`kubestrap certs renew all --restart` renews all but CAs",
            };
            bail!(Failure::new(Code::Unhealthy, message).next_step(step));
        }
        Ok(())
    }
}

impl CommandResult for CertificateExpiry {
    fn text(&self) -> Option<String> {
        let (left, ca, external) = ("RESIDUAL TIME", "CERTIFICATE AUTHORITY", "EXTERNALLY MANAGED");
        let certificates = self.certificates.iter().map(|entry| entry.row(self.now));
        let authorities = self.certificate_authorities.iter().map(|entry| {
            let [name, date, left, _, external] = entry.row(self.now);
            [name, date, left, external]
        });
        Some(format!(
            "{}\n{}",
            table(["CERTIFICATE", "EXPIRES", left, ca, external], certificates),
            table([ca, "EXPIRES", left, external], authorities)
        ))
    }
}

impl Entry {
    fn new(expiry: &Expiry, now: Timestamp) -> Self {
        let exists = expiry.date.is_some();
        Self {
            name: expiry.name,
            expiration_date: expiry.date,
            residual_time: expiry.date.map_or(0, |date| date.duration_since(now).as_secs()),
            externally_managed: exists && expiry.is_external,
            ca_name: expiry.signer.filter(|_| exists).map(Authority::name),
            missing: !exists,
        }
    }

    fn row(&self, now: Timestamp) -> [String; 5] {
        let Some(date) = self.expiration_date else {
            return [&format!("!MISSING! {}", self.name), "", "", "", ""].map(str::to_owned);
        };
        [
            self.name.to_owned(),
            date.strftime("%b %d, %Y %H:%M UTC").to_string(),
            remaining(date, now),
            self.ca_name.unwrap_or_default().to_owned(),
            if self.externally_managed { "yes" } else { "no" }.to_owned(),
        ]
    }
}
