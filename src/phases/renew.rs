//! `certs renew`. It needs no API server, so it also revives a cluster whose certificates have expired.

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Node;
use serde_json::json;

use super::Rollout;
use crate::cluster::{Http, Trust};
use crate::config::{ClusterConfiguration, CriSocket, Timeouts};
use crate::error::{Code, Failure, Report};
use crate::etcd::{self, Etcd, Peer, PeerAccess};
use crate::health::{self, ComponentWatch, KubeletWatch};
use crate::host::paths;
use crate::pki::{Authority, KeyPool, KubeconfigFile, Pki, Renewable};
use crate::static_pods::{self, Component};
use crate::upgrade::manifests::Change;
use crate::upgrade::{Backup, Swapper};
use crate::wait::{Seen, Wait};
use crate::workflow::{Operation, Phase, Record, Workflow};
use crate::{kubelet, node};
use tokio::time::Instant;

const LOG_REPLAY: Duration = Duration::from_secs(3);
const SHORT_VALIDITY: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Renew {
    pub cluster: ClusterConfiguration,
    pub chosen: Vec<Renewable>,
    pub kubeconfig_folder: PathBuf,
    /// `--cert-dir` may be another cluster's than the kubeconfigs are.
    pub may_mix_clusters: bool,
    pub restart: Option<Restart>,
    pub keys: KeyPool,
    pub progress: RefCell<Progress>,
}

pub struct Restart {
    pub node: String,
    pub socket: CriSocket,
    pub is_confirmed: bool,
    pub backup: Backup,
}

#[derive(Default)]
pub struct Progress {
    renewed: Vec<Renewable>,

    lacks_quorum: bool,
}

type Context = crate::workflow::Context<Renew>;

pub fn workflow() -> Workflow<Renew> {
    let no_restart =
        |context: &Context| context.input.restart.is_none().then_some("there is no --restart");
    Workflow::new(vec![
        Phase::new(
            "preflight",
            "Check that there is something to renew; with --restart, ask",
            preflight,
        ),
        Phase::new("renew", "Issue the certificates, with new keys", renew),
        Phase::new("restart", "Restart the kubelet and the components that use them", restart)
            .unless(no_restart),
        Phase::new("verify", "Confirm that the new certificates are served and accepted", verify)
            .unless(no_restart)
            .unless(|context| context.host.is_dry_run().then_some("a dry run starts nothing"))
            .unless(|context| {
                context.input.progress.borrow().lacks_quorum.then_some("etcd has no quorum yet")
            }),
    ])
}

pub async fn run(context: &Context) -> Result<()> {
    let outcome = workflow().run(context).await;
    if outcome.as_ref().is_err_and(|error| Report::from(error).code == Code::RolledBack) {
        let backup = context.input.restart.as_ref().map(|it| &it.backup);
        let was_saved = |what: &Renewable| {
            backup.is_some_and(|it| context.host.exists(it.place_of(&context.files(*what)[0])))
        };
        context.input.progress.borrow_mut().renewed.retain(|what| !was_saved(what));
    }
    // What was renewed before a failure needs its restart all the same.
    let renewed = &context.input.progress.borrow().renewed;
    context
        .events
        .facts(json!({"renewed": renewed.iter().map(|it| it.name()).collect::<Vec<_>>()}));
    let mut users: Vec<_> = components_using(renewed).into_iter().map(Component::name).collect();
    users.extend(renewed.contains(&Renewable::KUBELET).then_some(kubelet::UNIT));
    if context.input.restart.is_none() && !users.is_empty() {
        context.events.note(format!(
            "restart these to put the new certificates to use: {}.\nWith --restart, this command does that too.",
            users.join(", ")
        ));
    }
    if renewed.contains(&Renewable::Kubeconfig(KubeconfigFile::Admin)) {
        context
            .events
            .note("copies of admin.conf, such as ~/.kube/config, keep the old certificate");
    }
    outcome
}

fn components_using(certificates: &[Renewable]) -> Vec<Component> {
    let uses = |it: &Component| Renewable::of(*it).iter().any(|what| certificates.contains(what));
    Component::ALL.into_iter().filter(uses).collect()
}

impl Context {
    fn pki(&self) -> Pki<'_> {
        Pki::new(&self.host, &self.input.cluster, &self.input.keys)
    }

    fn files(&self, what: Renewable) -> Vec<PathBuf> {
        what.files(&self.input.cluster.certificates_dir, &self.input.kubeconfig_folder)
    }
}

async fn preflight(context: &Context) -> Result<()> {
    let (host, pki, Renew { cluster, chosen, kubeconfig_folder, restart, .. }) =
        (&context.host, context.pki(), &context.input);
    let present: Vec<_> = chosen
        .iter()
        .filter(|what| context.files(**what).iter().any(|file| host.exists(file)))
        .collect();
    if present.is_empty() {
        bail!(
            "there is nothing to renew in {} or {}",
            cluster.certificates_dir.display(),
            kubeconfig_folder.display()
        );
    }
    if present == [&Renewable::KUBELET]
        && pki.is_external(Authority::Cluster)
        && !node::is_control_plane(host)
    {
        bail!(Failure::new(Code::Failed, "a worker has no CA key to renew with; its kubelet renews its own certificate").next_step(
            "if that has expired, run `kubestrap token create --print-join-command` on a control-plane node, and its result here; no reset is needed"
        ));
    }
    if cluster.certificate_validity_period.to_std() < SHORT_VALIDITY {
        let message = format!(
            "the new certificates last only {}; --config can give another certificateValidityPeriod",
            cluster.certificate_validity_period
        );
        context.events.warn("short-validity", message);
    }
    let Some(restart) = restart else { return Ok(()) };
    let in_use = Component::ALL.into_iter().flat_map(Renewable::of);
    let had_expired = in_use.into_iter().any(|what| pki.has_expired(*what, kubeconfig_folder));
    // A control plane that has expired and is down has nothing left to disturb.
    let (server, ca) = (
        node::admin_kubeconfig(host)?,
        host.require(Authority::Cluster.paths(&cluster.certificates_dir).certificate)?,
    );
    let is_dead = had_expired && !Http::new(server.server()?, Trust::Ca(ca))?.is_ready().await;
    let question = format!("Renew the certificates of {} and restart what uses them", restart.node);
    Ok(context.confirm(question, "--yes", restart.is_confirmed || is_dead)?)
}

async fn renew(context: &Context) -> Result<()> {
    let (host, pki, Renew { chosen, kubeconfig_folder: folder, restart, keys, progress, .. }) =
        (&context.host, context.pki(), &context.input);
    keys.prepare(chosen.len());
    if let Some(Restart { backup, .. }) = restart.as_ref().filter(|_| !host.is_dry_run()) {
        backup.create(host)?;
        // One that has expired must not come back with a rollback.
        for what in chosen
            .iter()
            .filter(|what| **what != Renewable::KUBELET && !pki.has_expired(**what, folder))
        {
            context.files(*what).iter().try_for_each(|file| backup.save(host, file))?;
        }
        backup.complete(host)?;
        Record::update(host, |record| {
            (record.unfinished, record.rollout) = (Some(Operation::Renew), None)
        })?;
    }
    for &what in chosen {
        if let Renewable::Kubeconfig(file) = what
            && context.input.may_mix_clusters
            && pki.is_of_another_cluster(file, folder)?
        {
            let message = format!(
                "did not renew {}: it does not trust the CA in --cert-dir; see --kubeconfig-dir",
                file.path(folder).display()
            );
            context.events.warn("certificate-not-renewed", message);
        } else if pki.renew(what, folder).await? {
            progress.borrow_mut().renewed.push(what);
        }
    }
    Ok(())
}

async fn restart(context: &Context) -> Result<()> {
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
    swapper.await_kubelet_and_runtime().await?;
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

async fn verify(context: &Context) -> Result<()> {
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
