//! Certificates of an external CA, which the operator replaces and this command puts to use.

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::{Context, Renew};
use crate::components::kubelet;
use crate::components::static_pods::Component;
use crate::node::{self, health};
use crate::pki::Renewable;
use crate::report::error::{Code, Failure};

/// Those that are in place and not yet in use. Fails if one of them would not work.
pub async fn replaced(context: &Context) -> Result<Vec<Renewable>> {
    let (pki, Renew { chosen, kubeconfig_directory, .. }) = (context.pki(), &context.input);
    let (mut replaced, mut faults) = (Vec::new(), Vec::new());
    for &what in chosen.iter().filter(|it| pki.is_external(it.authority())) {
        if is_replaced(context, what).await? {
            let name = node::own_name(&context.host)?;
            let local = node::api_endpoint(&context.host)?;
            let local = local.unwrap_or_default();
            faults.extend(pki.fault_of_replacement(what, kubeconfig_directory, &name, &local)?);
            replaced.push(what);
        }
    }
    if !faults.is_empty() {
        let message =
            format!("these would not work, so nothing is restarted:\n{}", faults.join("\n"));
        bail!(
            Failure::new(Code::Preflight, message)
                .next_step("replace them, and run this command again")
        );
    }
    Ok(replaced)
}

async fn is_replaced(context: &Context, what: Renewable) -> Result<bool> {
    let host = &context.host;
    let pki = context.pki();
    let directory = &context.input.kubeconfig_directory;
    if what == Renewable::KUBELET && kubelet::rotates_certificates(host)? {
        return pki.kubelets_certificate_was_replaced(directory);
    }
    if context.input.restart.is_none() || pki.has_expired(what, directory) {
        return Ok(false);
    }
    let is_new = pki.certificate_of(what, directory)?.is_some_and(|it| {
        Timestamp::now().duration_since(it.not_before)
            < it.not_after.duration_since(it.not_before) / 2
    });
    let user = Component::ALL.into_iter().find(|it| Renewable::of(*it).contains(&what));
    Ok(match user {
        Some(user) if host.exists(user.manifest_path()) => {
            health::started_before(host, user, &context.files(what)).await.unwrap_or(is_new)
        }
        // Without rotation, nothing tells which certificate the kubelet has loaded.
        _ => what == Renewable::KUBELET && is_new,
    })
}
