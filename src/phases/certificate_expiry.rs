//! `certs check-expiration`.

use std::path::Path;

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{kubeconfig_directory, settings};
use crate::cli::Invocation;
use crate::cli::flag::Flag;
use crate::cli::output::Document;
use crate::cli::table::{remaining, table};
use crate::config::Duration;
use crate::io::host::paths;
use crate::node::health::{self, Outdated};
use crate::phases::renew;
use crate::pki::Renewable;
use crate::pki::{Authority, Expiry, KeyPool, Pki};
use crate::report::error::{Code, Failure};

pub const WITHIN: Flag = Flag::one(
    "within",
    "DURATION",
    "Exit with 1 if a certificate ends within this time, such as 30d",
);

pub async fn run(invocation: &Invocation) -> Result<()> {
    let within: Option<Duration> = invocation.arguments.parsed(WITHIN)?;
    let format = invocation.format()?;
    let cluster = invocation.accept(settings::read(invocation).await?.sources.cluster())?;
    let keys = KeyPool::new(cluster.key_algorithm());
    let pki = Pki::new(&invocation.host, &cluster, &keys);
    let certificates = pki.certificate_expiries(&kubeconfig_directory(invocation))?;
    let (authorities, now) = (pki.authority_expiries()?, Timestamp::now());
    if certificates.iter().chain(&authorities).all(|entry| entry.date.is_none()) {
        let message = format!("{} holds no certificates", cluster.certificates_dir.display());
        let step = "run this on a control-plane node, or pass --cert-dir";
        bail!(Failure::new(Code::Failed, message).next_step(step));
    }
    let list = |all: &[Expiry]| all.iter().map(|entry| fields(entry, now)).collect::<Vec<_>>();
    let body =
        json!({"certificates": list(&certificates), "certificateAuthorities": list(&authorities)});
    let document = Document::new("CertificateExpirationInfo", body);
    invocation.print(&format, &[document], || tables(&certificates, &authorities, now))?;

    if let Some(own) =
        pki.certificate_of(Renewable::KUBELET, kubeconfig_directory(invocation)).ok().flatten()
    {
        let renews = pki.kubelet_renews_itself(&kubeconfig_directory(invocation))?;
        let renewer = if renews { "it renews by itself" } else { "nothing renews" };
        invocation.events.note(format!(
            "the kubelet's client certificate, which {renewer}, ends at {}",
            own.not_after
        ));
    }
    let is_own = kubeconfig_directory(invocation) == Path::new(paths::KUBERNETES);
    let outdated =
        if is_own { health::with_replaced_kubeconfig(&invocation.reader()).await } else { None };
    if let Some(Outdated { message, next_step }) = outdated {
        if within.is_some() {
            bail!(Failure::new(Code::Unhealthy, message).next_step(next_step));
        }
        invocation.events.warn("certificate-not-in-use", format!("{message}; {next_step}"));
    }

    let Some(within) = within else { return Ok(()) };
    let dated =
        certificates.iter().chain(&authorities).filter_map(|entry| Some((entry.name, entry.date?)));
    let kubelet = pki
        .unattended_kubelet_expiry(&kubeconfig_directory(invocation))?
        .map(|end| (Renewable::KUBELET.name(), end));
    let limit = now.checked_add(within.to_std())?;
    let ending: Vec<_> =
        dated.chain(kubelet).filter(|(_, end)| *end <= limit).map(|(name, _)| name).collect();
    if !ending.is_empty() {
        let message = format!("these have expired, or will by {limit:.0}: {}", ending.join(", "));
        let step = match pki.is_external(Authority::Cluster) {
            true => renew::REPLACE,
            false => "`kubestrap certs renew all --restart` renews all but CAs",
        };
        bail!(Failure::new(Code::Unhealthy, message).next_step(step));
    }
    Ok(())
}

fn fields(entry: &Expiry, now: Timestamp) -> Value {
    let mut fields = json!({
        "name": entry.name,
        "expirationDate": entry.date.map(|date| format!("{date:.0}")),
        "residualTime": entry.date.map_or(0, |date| date.duration_since(now).as_secs()),
        "externallyManaged": entry.date.is_some() && entry.is_external,
    });
    if let (Some(_), Some(signer)) = (entry.date, entry.signer) {
        fields["caName"] = signer.name().into();
    }
    fields["missing"] = entry.date.is_none().into();
    fields
}

fn tables(certificates: &[Expiry], authorities: &[Expiry], now: Timestamp) -> String {
    let row = |entry: &Expiry| match entry.date {
        Some(date) => [
            entry.name.to_owned(),
            date.strftime("%b %d, %Y %H:%M UTC").to_string(),
            remaining(date, now),
            entry.signer.map_or("", Authority::name).to_owned(),
            if entry.is_external { "yes" } else { "no" }.to_owned(),
        ],
        None => [&format!("!MISSING! {}", entry.name), "", "", "", ""].map(str::to_owned),
    };
    let (left, ca, external) = ("RESIDUAL TIME", "CERTIFICATE AUTHORITY", "EXTERNALLY MANAGED");
    let first = table(["CERTIFICATE", "EXPIRES", left, ca, external], certificates.iter().map(row));
    let rows = authorities.iter().map(row).map(|[name, date, left, _, by]| [name, date, left, by]);
    format!("{first}\n{}", table([ca, "EXPIRES", left, external], rows))
}
