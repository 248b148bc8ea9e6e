//! Putting renewed certificates to use: one component at a time, or all at once if the API is down.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Node;

use super::{Context, Restart, components_using};
use crate::cluster::access;
use crate::components::static_pods::{self, Component};
use crate::config::{ClusterConfiguration, Timeouts};
use crate::etcd::{Etcd, Membership, Request};
use crate::io::host::{Host, paths};
use crate::io::kube::Http;
use crate::io::wait::{PollResult, Wait};
use crate::node;
use crate::node::health::{self, ComponentWatch, KubeletWatch};
use crate::node::record::{Action, ChangeKind, Step, Transaction};
use crate::pki::{Renewable, Renewal};
use crate::report::error::{Code, Failure, Report};
use crate::rollout::{Backup, Rollout, ThisNode};
use crate::workflow::Session;

const RENEW: &str = "renew";
const RESTART: &str = "restart";
/// An API server that is not ready for this long is not merely slow.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);

impl Restart {
    /// Refuses to restart for files that this node does not use.
    pub fn prepare(
        host: &Host,
        cluster: &ClusterConfiguration,
        kubeconfig_directory: &Path,
        session: Option<&Session>,
        is_confirmed: bool,
    ) -> Result<Self> {
        let manifest = static_pods::read(host, Component::ApiServer)?.unwrap_or_default();
        let in_use =
            static_pods::certificates_directory(&manifest).unwrap_or(Path::new(paths::PKI));
        if in_use != cluster.certificates_dir
            || kubeconfig_directory != Path::new(paths::KUBERNETES)
        {
            let message = format!(
                "--restart is for the files that this node uses, in {} and {}",
                in_use.display(),
                paths::KUBERNETES
            );
            bail!(Failure::new(Code::Usage, message));
        }
        // A dry run gets its host only from the configuration, and so has no session.
        let own = || Rc::new(Rollout::new(ThisNode::new(host, None), None));
        Ok(Self {
            node: node::own_name(host)?,
            is_confirmed,
            rollout: session.map_or_else(own, |session| session.rollout.clone()),
        })
    }
}

/// Plans the whole transaction, and writes the files.
pub async fn begin(context: &Context, restart: &Restart, renewals: Vec<Renewal>) -> Result<()> {
    let mut steps = Vec::from_iter(Step::renew(RENEW, renewals));
    if is_out_of_service(context).await? {
        context
            .events
            .step("the control plane is out of service, so all but etcd restart together");
        context.input.progress.borrow_mut().is_out_of_service = true;
        // etcd reads the new files by itself, and the other members may count on it.
        steps.push(Step::new(RESTART, Action::RestartTogether));
    } else {
        steps.extend(one_by_one(context).await?);
    }
    let backup = Backup::new(ChangeKind::Renew);
    restart.rollout.begin(Transaction::new(ChangeKind::Renew, backup.directory(), steps)).await?;
    restart.rollout.run_phase(RENEW).await
}

/// The probes go straight to this node's own API server.
async fn is_out_of_service(context: &Context) -> Result<bool> {
    if !node::is_control_plane(&context.host) {
        return Ok(false);
    }
    let http = Http::for_kubeconfig(&node::admin_kubeconfig(&context.host)?).await?;
    let had_expired =
        context.input.progress.borrow().renewed.iter().any(|it| *it != Renewable::KUBELET);
    let limit = if had_expired { Duration::ZERO } else { LONGEST_SILENCE };
    let poll = async || Ok(PollResult::ready_if(http.is_ready().await, "it is not ready"));
    match Wait::new(&context.events, "this node's API server", limit).until(poll).await {
        Err(error) if Report::from(&error).code == Code::Timeout => Ok(true),
        result => result.map(|()| false),
    }
}

async fn one_by_one(context: &Context) -> Result<Vec<Step>> {
    let renewed = {
        let progress = context.input.progress.borrow();
        [&progress.renewed[..], &progress.planned, &progress.replaced].concat()
    };
    let mut steps = Vec::new();
    if renewed.contains(&Renewable::KUBELET) {
        steps.push(Step::new(RESTART, Action::RestartKubelet).with_nothing_to_undo());
    }
    for component in components_using(&renewed) {
        let Some(live) = static_pods::read(&context.host, component)? else { continue };
        if component == Component::Etcd && !may_stop_etcd(context).await? {
            context.events.step("etcd is not restarted, since another member is down; it reads the new files by itself");
            continue;
        }
        steps.push(Step::restart(RESTART, component, live));
    }
    if !steps.is_empty() {
        steps.push(Step::new(RESTART, Action::AwaitHealth));
    }
    Ok(steps)
}

async fn may_stop_etcd(context: &Context) -> Result<bool> {
    let Some(etcd) = Etcd::on_this_node(&context.host)? else { return Ok(false) };
    Ok(etcd.observe().await.may(Request::Stop).objection().is_none())
}

pub async fn run(context: &Context) -> Result<()> {
    let (host, Some(Restart { rollout, .. })) = (&context.host, &context.input.restart) else {
        return Ok(());
    };
    rollout.run_phase(RESTART).await?;
    rollout.commit()?;
    let is_out_of_service = {
        let progress = &mut *context.input.progress.borrow_mut();
        progress.renewed.append(&mut progress.planned);
        progress
            .renewed
            .sort_by_key(|it| Renewable::all_and_the_kubelets().position(|one| one == *it));
        progress.is_out_of_service
    };
    if !is_out_of_service || host.is_dry_run() {
        return Ok(());
    }
    if let Some(others) = absent_members(context).await? {
        context.input.progress.borrow_mut().lacks_quorum = true;
        context.events.warn("etcd-no-quorum", format!(
            "this node is renewed, but stays down until etcd has a quorum; run the same command on {others}, and then `kubestrap doctor` here"
        ));
        return Ok(());
    }
    let (socket, admin) = (node::cri_socket(host)?, node::admin_kubeconfig(host)?);
    let watch = ComponentWatch::new(host, &socket, &Component::ALL, &admin).await?;
    watch.until_healthy(Timeouts::default().upgrade_manifests).await
}

/// The other members, if too few of them are there for a quorum. If this node's own member is the
/// fault, the wait for the components says why.
async fn absent_members(context: &Context) -> Result<Option<String>> {
    let Some(etcd) = Etcd::on_this_node(&context.host)? else { return Ok(None) };
    let is_settled = |it: &Membership| it.has_quorum() || it.is_only_voter();
    let membership = etcd.observe_until(&context.events, "etcd's quorum", is_settled).await?;
    let absent = membership.other_voters().filter(|it| !it.is_healthy());
    let absent: Vec<_> = absent.map(|it| it.member.handle()).collect();
    Ok((!membership.has_quorum() && !absent.is_empty()).then(|| absent.join(", ")))
}

pub async fn verify(context: &Context) -> Result<()> {
    let (host, timeouts) = (&context.host, Timeouts::default());
    health::await_served_certificates(host, timeouts.kubernetes_api_call.into()).await?;
    KubeletWatch::new(host).until_healthy(timeouts.kubelet_health_check).await?;
    let Some(restart) =
        context.input.restart.as_ref().filter(|_| host.exists(paths::KUBELET_KUBECONFIG))
    else {
        return Ok(());
    };
    let mut kubeconfig = access::as_kubelet(host)?;
    if node::is_control_plane(host) {
        kubeconfig.set_server(node::admin_kubeconfig(host)?.server()?);
    }
    host.connect(&kubeconfig, timeouts.kubernetes_api_call)
        .await?
        .get::<Node>("", &restart.node)
        .await?;
    context.events.step("the API server accepts the kubelet's certificate");
    Ok(())
}
