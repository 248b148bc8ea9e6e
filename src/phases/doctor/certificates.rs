//! Certificates that have expired, or soon will.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;

use super::Context;
use crate::components::static_pods::Component;
use crate::io::host::paths;
use crate::node::health::{self, Outdated};
use crate::phases::renew::REPLACE;
use crate::pki::{Authority, Expiry, KeyPool, KubeconfigFile, NOTICE_DAYS, Pki, Renewable};

const CHECK: &str = "CertificateExpiry";
/// With less left, a daily check could be the last one before the end.
const URGENT_DAYS: i64 = 2;
const RENEW: &str = "run `kubestrap certs renew all --restart`";
const REJOIN: &str = "run `kubestrap token create --print-join-command` on a control-plane node, and its result here; no reset is needed";

pub async fn expiry(context: &Context) -> Result<()> {
    let cluster = &context.input.config.cluster;
    let is_control_plane = context.input.is_control_plane;
    let keys = KeyPool::new(cluster.key_algorithm());
    let pki = Pki::new(&context.host, cluster, &keys);
    let directory = Path::new(paths::KUBERNETES);
    if let Some(end) = pki.unattended_kubelet_expiry(directory)? {
        let renews = pki.kubelet_renews_itself(directory)?;
        let step = match (is_control_plane, end < Timestamp::now()) {
            _ if pki.kubelets_certificate_was_replaced(directory)? => RENEW,
            _ if !renews && pki.is_external(Authority::Cluster) => REPLACE,
            (true, _) => RENEW,
            (false, true) => REJOIN,
            (false, false) => {
                "see `kubectl get csr` and `journalctl -u kubelet` for why it is not renewed"
            }
        };
        report(context, &[("the kubelet's", end)], step);
    }
    let dated = |entries: &[Expiry], is_external: bool| -> Vec<_> {
        let entries =
            entries.iter().filter(|it| it.signer.is_none() || it.is_external == is_external);
        entries.filter_map(|it| Some((it.name, it.date?))).collect()
    };
    report(
        context,
        &dated(&pki.authority_expiries()?, false),
        "replace the CA, as Kubernetes' manual describes; no command does that",
    );
    if !is_control_plane {
        return Ok(());
    }
    let entries = pki.certificate_expiries(paths::KUBERNETES.as_ref())?;
    report(context, &dated(&entries, false), RENEW);
    report(context, &dated(&entries, true), REPLACE);
    if let Some(Outdated { message, next_step }) =
        health::with_replaced_kubeconfig(&context.host).await
    {
        context.fails("CertificateInUse", message, next_step);
    }
    let has_etcd = context.host.exists(Component::Etcd.manifest_path());
    let is_optional = |it: &Expiry| {
        it.name == Renewable::Kubeconfig(KubeconfigFile::SuperAdmin).name()
            || it.signer == Some(Authority::Etcd) && !has_etcd
    };
    for Expiry { name, .. } in entries.iter().filter(|it| it.date.is_none() && !is_optional(it)) {
        let phase = name
            .strip_suffix(".conf")
            .map_or(format!("certs {name}"), |file| format!("kubeconfig {file}"));
        context.fails(
            "CertificateMissing",
            format!("the certificate {name} is missing"),
            format!("run `kubestrap init phase {phase}`"),
        );
    }
    Ok(())
}

fn report(context: &Context, certificates: &[(&str, Timestamp)], step: &str) {
    let now = Timestamp::now();
    let is_near =
        |end: Timestamp| end >= now && end.duration_since(now).as_hours() < NOTICE_DAYS * 24;
    let listed = |is_meant: &dyn Fn(Timestamp) -> bool| {
        let meant: Vec<_> = certificates.iter().filter(|(_, end)| is_meant(*end)).collect();
        let names: Vec<_> = meant.iter().map(|(name, _)| *name).collect();
        Some((meant.iter().map(|(_, end)| *end).min()?, names.join(", ")))
    };
    if let Some((end, names)) = listed(&|end| end < now) {
        context.fails(
            CHECK,
            format!("these certificates have expired, the first at {end}: {names}"),
            step,
        );
    }
    if let Some((end, names)) = listed(&is_near) {
        let message = format!(
            "these certificates expire within {NOTICE_DAYS} days, the first at {end}: {names}"
        );
        match end.duration_since(now).as_hours() < URGENT_DAYS * 24 {
            true => context.fails(CHECK, message, step),
            false => context.warns(CHECK, message, step),
        }
    }
}
