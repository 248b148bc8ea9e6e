//! `node status`: what this host is. It changes nothing, takes no lock, and asks everything side
//! by side, so that what does not answer holds up nothing else.

mod cluster;
mod programs;
mod result;

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;

pub use result::NodeStatus;

use crate::components::static_pods::{self, Component};
use crate::config::ClusterConfiguration;
use crate::config::Role;
use crate::io::host::{Host, paths};
use crate::node;
use crate::node::preflight::Checks;
use crate::node::record::{InProgress, Record};
use crate::pki::{KeyPool, Pki, Renewable};
use crate::report::error::Report;
use result::{CertificateExpiry, Unfinished};

/// `timeout` is for each program that is asked.
pub async fn observe(host: &Host, timeout: Duration) -> Result<NodeStatus> {
    // To anyone else, a node would look like a blank host.
    if host.exists(paths::KUBERNETES) {
        Checks::require_root(host)?;
    }
    let mut status = NodeStatus {
        node: node::own_name(host).unwrap_or_else(|_| host.hostname().to_lowercase()),
        role: role(host),
        architecture: host.architecture(),
        busy: host.is_locked(paths::LOCK.as_ref()),
        time: Timestamp::now(),
        api_server: node::api_endpoint(host).ok().flatten().map(|it| it.endpoint()),
        ..NodeStatus::default()
    };
    let own = host.interface_addresses()?.into_iter().filter(|it| it.is_routable());
    let virtual_ip = node::virtual_ip::configured(host).map(|it| it.ip());
    // Some CNIs give each Pod's interface the same one.
    let mut left_out: HashSet<_> = virtual_ip.into_iter().collect();
    status.addresses = own.map(|it| it.address).filter(|it| left_out.insert(*it)).collect();
    status.default_address = host.default_address(None).ok().filter(|it| Some(*it) != virtual_ip);

    let is_node = status.role.is_some();
    (status.runtime, status.kubelet, status.components, ()) = tokio::join!(
        programs::runtime(host, timeout),
        programs::kubelet(host, is_node, timeout),
        programs::components(host, timeout),
        cluster::observe(host, &mut status, timeout),
    );
    // The programs' problems come first, since they may be why the cluster does not answer.
    let programs = [&status.runtime, &status.kubelet].into_iter().chain(&status.components);
    status.problems.splice(..0, programs.filter_map(|it| it.problem.clone()));

    match certificates(host) {
        Ok(certificates) => status.certificates = certificates,
        Err(error) => status.problems.push(Report::from(&error).message),
    }
    match unfinished(host, status.registration.is_some()) {
        Ok(unfinished) => status.unfinished = unfinished,
        Err(error) => status.problems.push(Report::from(&error).message),
    }
    for expired in status.certificates.iter().filter(|it| it.expires < status.time) {
        status.problems.push(format!("the certificate {} has expired", expired.name));
    }
    if let Some(Unfinished { command, running: false, next_step, .. }) = &status.unfinished {
        status.problems.push(format!("`{command}` has not finished; {next_step}"));
    }
    status.healthy = status.problems.is_empty();
    Ok(status)
}

fn role(host: &Host) -> Option<Role> {
    let is_control_plane = static_pods::has_any_kubernetes_manifest(host);
    let is_node = is_control_plane || host.exists(paths::KUBELET_KUBECONFIG);
    is_node.then_some(Role::of(is_control_plane))
}

fn certificates(host: &Host) -> Result<Vec<CertificateExpiry>> {
    let mut cluster = ClusterConfiguration::default();
    let api_server = static_pods::read(host, Component::ApiServer)?.unwrap_or_default();
    if let Some(directory) = static_pods::certificates_directory(&api_server) {
        cluster.certificates_dir = directory.to_owned();
    }
    let keys = KeyPool::new(cluster.key_algorithm());
    let (pki, kubeconfigs) = (Pki::new(host, &cluster, &keys), Path::new(paths::KUBERNETES));
    let mut dates = Vec::new();
    for what in Renewable::all_and_the_kubelets() {
        dates.push((what.name(), pki.certificate_of(what, kubeconfigs)?.map(|it| it.not_after)));
    }
    dates.extend(pki.authority_expiries()?.into_iter().map(|it| (it.name, it.date)));
    dates.sort_by_key(|(_, date)| *date);
    let dated = |(name, date): (&str, Option<_>)| {
        Some(CertificateExpiry { name: name.to_owned(), expires: date? })
    };
    Ok(dates.into_iter().filter_map(dated).collect())
}

fn unfinished(host: &Host, is_registered: bool) -> Result<Option<Unfinished>> {
    let in_progress = Record::load(host)?.in_progress;
    let in_progress = in_progress.filter(|it| !(it.is_made_of_single_phases() && is_registered));
    Ok(in_progress.map(|it: InProgress| Unfinished {
        command: it.command().to_owned(),
        running: host.is_locked(paths::LOCK.as_ref()),
        next_step: it.next_step(),
        kubernetes_version: it
            .transaction()
            .and_then(|it| it.manifests_of(Component::ApiServer).last())
            .and_then(static_pods::image_version),
    }))
}

async fn within<T>(timeout: Duration, answer: impl Future<Output = Result<T>>) -> Result<T> {
    let answer = tokio::time::timeout(timeout, answer).await;
    answer.with_context(|| format!("no answer within {}s", timeout.as_secs_f64()))?
}
