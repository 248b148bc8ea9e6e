//! Putting renewed certificates to use: one component at a time, or all at once if the API is down.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;

use super::{Context, Restart, components_using};
use crate::cluster::Http;
use crate::config::Timeouts;
use crate::etcd::{self, Etcd, Peer, PeerAccess};
use crate::health::{self, ComponentWatch, KubeletWatch};
use crate::host::paths;
use crate::phases::Rollout;
use crate::pki::Renewable;
use crate::static_pods::{self, Component};
use crate::upgrade::Swapper;
use crate::upgrade::manifests::Change;
use crate::wait::{Seen, Wait};
use crate::workflow::{Operation, Record};
use crate::{kubelet, node};
use tokio::time::Instant;

const LOG_REPLAY: Duration = Duration::from_secs(3);

pub async fn run(context: &Context) -> Result<()> {
    let (host, Some(Restart { node, socket, backup, .. })) =
        (&context.host, &context.input.restart)
    else {
        return Ok(());
    };
    let (admin, timeouts) = (node::admin_kubeconfig(host)?, Timeouts::default());
    let swapper = Swapper { host, socket, admin: &admin, limit: timeouts.upgrade_manifests.into() };
    let renewed = context.input.progress.borrow().renewed.clone();
    if !Http::for_kubeconfig(&admin).await?.is_ready().await {
        revive(context, &swapper, node).await?;
        return Record::finish(host, Operation::Renew);
    }
    if renewed.contains(&Renewable::KUBELET) {
        kubelet::restart(host).await?;
    }
    if renewed.contains(&Renewable::KUBELET) || !components_using(&renewed).is_empty() {
        swapper.await_kubelet_and_runtime().await?;
    }
    let mut changes = Vec::new();
    for component in components_using(&renewed) {
        if component == Component::Etcd && !may_stop_etcd(context).await? {
            context.events.step("etcd is not restarted, since another member is down; it reads the new files by itself");
            continue;
        }
        changes.extend(
            static_pods::read(host, component)?.map(|live| Change::restart(component, live)),
        );
    }
    if !changes.is_empty() {
        let cluster = host.connect(&admin, timeouts.kubernetes_api_call).await?;
        let rollout = Rollout { operation: Operation::Renew, swapper, backup };
        rollout
            .run(&cluster, node, &changes.iter().collect::<Vec<_>>(), &[], async |_| Ok(()))
            .await?;
        rollout.commit(&changes)?;
    }
    Record::finish(host, Operation::Renew)
}

async fn may_stop_etcd(context: &Context) -> Result<bool> {
    let Some(etcd) = Etcd::on_this_node(&context.host)? else { return Ok(true) };
    Ok(etcd.health().await.is_ok_and(|it| etcd::ailing_voters(&it).is_none()))
}

/// With the API away there is no turn to take. A new kubelet also forgets its pauses between crashes.
async fn revive(context: &Context, swapper: &Swapper<'_>, node: &str) -> Result<()> {
    let host = &context.host;
    context.events.step("the control plane is out of service, so its components restart together");
    // A member that works has read its new files by itself, and the others may count on it.
    let etcd = Etcd::on_this_node(host)?;
    let etcd_works = ComponentWatch::new(host, swapper.socket, &[Component::Etcd], swapper.admin)
        .await?
        .faults()
        .await
        .is_empty();
    host.stop_service(kubelet::UNIT).await?;
    let stopped =
        Swapper::stop(host, swapper.socket, node, &Component::ALL[usize::from(etcd_works)..]).await;
    kubelet::restart(host).await?;
    stopped?;
    if host.is_dry_run() {
        return Ok(());
    }
    if let Some(others) = absent_quorum(context, etcd.as_ref()).await? {
        context.input.progress.borrow_mut().lacks_quorum = true;
        context.events.warn("etcd-no-quorum", format!(
            "this node is renewed, but stays down until etcd has a quorum; run the same command on {others}, and then `kubestrap doctor` here"
        ));
        return Ok(());
    }
    swapper.await_health().await
}

/// The other members, if this one runs and too few of them let it in.
async fn absent_quorum(context: &Context, etcd: Option<&Etcd>) -> Result<Option<String>> {
    let (host, folder) = (&context.host, context.input.cluster.certificates_dir.join("etcd"));
    let Some((etcd, own)) = etcd.and_then(|it| Some((it, it.peer_url()?))) else { return Ok(None) };
    let access = PeerAccess::from_files(|name| host.require(folder.join(name)))?;
    // It learns who the others are from its log, in the first moments after its start.
    let mut answers_since = None;
    let look = async || {
        let members = access.members(own).await;
        answers_since = members.is_ok().then(|| answers_since.unwrap_or_else(Instant::now));
        Ok(match answers_since {
            Some(since) if since.elapsed() < LOG_REPLAY => Seen::pending("it has just started"),
            _ => Seen::for_now(members),
        })
    };
    // If it does not start, the wait for the components says why.
    let Ok(mut others) =
        Wait::new(host.events(), "etcd to start", 2 * etcd::SHORT_OUTAGE).until(look).await
    else {
        return Ok(None);
    };
    others.retain(|peer| !peer.urls.iter().any(|url| url == own));
    let accept = others.iter().filter_map(|peer| peer.urls.first()).map(|url| access.members(url));
    let accepting = futures::future::join_all(accept).await.into_iter().flatten().count();
    let has_quorum = 2 * (accepting + 1) > others.len() + 1
        || etcd.own_answer().await.is_ok_and(|it| it.has_leader);
    Ok((!has_quorum).then(|| Peer::list(&others)))
}

pub async fn verify(context: &Context) -> Result<()> {
    let (host, timeouts) = (&context.host, Timeouts::default());
    health::await_served_certificates(host, timeouts.kubernetes_api_call.into()).await?;
    KubeletWatch::new(host).until_healthy(timeouts.kubelet_health_check).await?;
    let (Some(mut kubeconfig), Some(restart)) =
        (host.kubeconfig(paths::KUBELET_KUBECONFIG)?, &context.input.restart)
    else {
        return Ok(());
    };
    kubeconfig.set_server(node::admin_kubeconfig(host)?.server()?);
    host.connect(&kubeconfig, timeouts.kubernetes_api_call)
        .await?
        .get::<Node>("", &restart.node)
        .await?;
    context.events.step("the API server accepts the kubelet's certificate");
    Ok(())
}
