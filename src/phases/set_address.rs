//! `node set-address`: moves this node to another address of its host.
//!
//! It also has to work after a reboot with the new address, when nothing on the node runs. So all
//! is stopped, changed and started again, and the cluster is told afterwards.

use std::net::IpAddr;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, bail};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::cluster::{access, moved_node, nodes};
use crate::components::kubelet;
use crate::components::static_pods::{self, Component};
use crate::config::{ClusterConfiguration, Endpoint, Timeouts};
use crate::etcd::{self, Etcd, Request};
use crate::io::host::{FileMode, Host, PlannedFile, paths};
use crate::node;
use crate::node::health::{ComponentWatch, KubeletWatch};
use crate::node::preflight::Checks;
use crate::node::record::{Action, ChangeKind, Record, Settings, Step, Transaction};
use crate::node::relocation::Relocation;
use crate::node::virtual_ip::{self, VirtualIp};
use crate::pki::{KeyPool, Pki};
use crate::report::error::{Code, Failure};
use crate::report::result::CommandResult;
use crate::rollout::{Backup, Rollout};
use crate::workflow::{CommandInput, Phase, Workflow};

const MOVE: &str = "move";

pub struct SetAddress {
    pub address: Option<IpAddr>,
    /// For a worker whose only API server has moved.
    pub api_server: Option<Endpoint>,
    pub is_confirmed: bool,
    pub rollout: Rc<Rollout>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct SetAddressResult {
    node: Option<String>,
    /// The address that its files had. Null if they had the new one already, or none.
    previous: Option<IpAddr>,
    /// The directory with the previous files, or null if nothing was replaced.
    backup: Option<String>,
    #[serde(skip)]
    is_finished: bool,
}

impl CommandResult for SetAddressResult {
    fn text(&self) -> Option<String> {
        Some(format!(
            "{} is back in the cluster.",
            self.node.as_ref().filter(|_| self.is_finished)?
        ))
    }
}

impl CommandInput for SetAddress {
    type Result = SetAddressResult;
}

type Context = crate::workflow::Context<SetAddress>;

pub fn workflow() -> Workflow<SetAddress> {
    Workflow::new(vec![
        Phase::new(
            MOVE,
            "Ask, stop the node, change its certificates and files, and start it",
            move_node,
        ),
        Phase::new(
            "rejoin",
            "Tell etcd's members and the cluster, and wait until the node is healthy",
            rejoin,
        )
        .unless_dry_run(),
    ])
}

async fn move_node(context: &Context) -> Result<()> {
    let (host, SetAddress { address, is_confirmed, rollout, .. }) = (&context.host, &context.input);
    check(context)?;
    let (name, relocation) =
        (node::own_name(host)?, address.map(|it| Relocation::to(host, it)).transpose()?.flatten());
    (context.result().node, context.result().previous) =
        (Some(name.clone()), relocation.map(|it| it.old));
    let Some(transaction) = plan(context, &name, relocation)? else {
        context.events.step("this node's files need no change");
        return Ok(());
    };
    let question = match relocation {
        Some(Relocation { old, new }) => {
            format!("Move {name} from {old} to {new}, which restarts it")
        }
        None => format!("Restart the kubelet of {name} with that"),
    };
    context.confirm(question, "--yes", *is_confirmed)?;
    let moving_control_plane = relocation.filter(|_| node::is_control_plane(host));
    if let Some(relocation) = moving_control_plane {
        require_safe_stop(context, &transaction, relocation).await?;
    }
    rollout.begin(transaction).await?;
    if let Some(relocation) = moving_control_plane {
        notify_peers(host, relocation).await?;
    }
    rollout.run_phase(MOVE).await?;
    context.result().backup = rollout.saved_backup();
    rollout.commit()
}

fn check(context: &Context) -> Result<()> {
    let (host, SetAddress { address, api_server, .. }) = (&context.host, &context.input);
    Checks::require_root(host)?;
    if !node::is_in_use(host) {
        bail!(
            Failure::new(Code::Preflight, "this host is no node")
                .next_step("run this on the node that has moved")
        );
    } else if api_server.is_some() && node::is_control_plane(host) {
        bail!(
            Failure::new(Code::Usage, "--api-server is for workers")
                .next_step("`kubestrap endpoint change` changes the cluster's endpoint")
        );
    }
    let (own, shared) = (host.addresses()?, virtual_ip::configured(host).map(|it| it.ip()));
    match address.filter(|it| !own.contains(it) || it.is_loopback() || Some(*it) == shared) {
        Some(address) => bail!(
            Failure::new(
                Code::Preflight,
                format!("{address} is not an address of this host's own")
            )
            .next_step("give it to the host first")
        ),
        None => Ok(()),
    }
}

/// `None` if there is nothing to do.
fn plan(
    context: &Context,
    name: &str,
    relocation: Option<Relocation>,
) -> Result<Option<Transaction>> {
    let (host, is_control_plane) = (&context.host, node::is_control_plane(&context.host));
    let (mut files, mut on_commit) = (Vec::new(), Settings::default());
    if let Some(relocation) = relocation {
        files = [certificates(host, relocation)?, relocation.moved_files(host)?].concat();
        let mut record = Record::load(host)?;
        relocation.in_record(&mut record);
        (on_commit.manifests, on_commit.configuration) = (record.manifests, record.configuration);
    }
    let is_default = |it: &IpAddr| host.default_address(Some(it.is_ipv6())).ok() == Some(*it);
    if let Some(address) = context.input.address.filter(|it| !is_default(it)) {
        files.extend(kubelet::with_node_ip(host, address)?);
    }
    if let Some(server) = &context.input.api_server {
        files.extend(kubeconfig_with_server(host, server)?);
    }
    // A worker without --node-ip finds its new address as its kubelet starts.
    if files.is_empty()
        && (is_control_plane
            || kubelet::read_flags(host)?.get("node-ip").is_some()
            || context.input.address.is_none())
    {
        return Ok(None);
    }
    let mut actions = vec![Action::StopKubelet];
    if is_control_plane && relocation.is_some() {
        let etcd = static_pods::read(host, Component::Etcd)?.unwrap_or_default();
        let data_directory = static_pods::data_directory(&etcd).map(PathBuf::from);
        actions.push(Action::StopControlPlane {
            node: name.to_owned(),
            socket: node::cri_socket(host)?,
            data_directory,
            replaced_files: Vec::new(),
        });
    }
    let summaries = files.iter().map(|it| format!("wrote {}", it.path.display())).collect();
    actions.extend([Action::WriteFiles { files, summaries }, Action::StartKubelet]);
    let steps = actions.into_iter().map(|action| Step::new(MOVE, action)).collect();
    let backup = Backup::new(ChangeKind::SetAddress);
    Ok(Some(Transaction {
        on_commit,
        ..Transaction::new(ChangeKind::SetAddress, backup.directory(), steps)
    }))
}

/// `None` if the kubelet has that server already.
fn kubeconfig_with_server(host: &Host, server: &Endpoint) -> Result<Option<PlannedFile>> {
    let path = paths::KUBELET_KUBECONFIG;
    let Some(mut kubeconfig) = host.kubeconfig_as_written(path)? else { return Ok(None) };
    if kubeconfig.server()? == server.url() {
        return Ok(None);
    }
    kubeconfig.set_server(&server.url());
    Ok(Some(PlannedFile::new(path, kubeconfig.to_yaml()?, FileMode::Private)))
}

fn certificates(host: &Host, Relocation { old, new }: Relocation) -> Result<Vec<PlannedFile>> {
    let Some(manifest) = static_pods::read(host, Component::ApiServer)? else {
        return Ok(Vec::new());
    };
    let directory = static_pods::certificates_directory(&manifest).unwrap_or(paths::PKI.as_ref());
    let cluster = ClusterConfiguration {
        certificates_dir: directory.to_owned(),
        ..ClusterConfiguration::default()
    };
    let keys = KeyPool::new(cluster.key_algorithm());
    let pki = Pki::new(host, &cluster, &keys);
    pki.reissue_for_address(old, new, host.addresses()?.contains(&old))
}

/// A node that still serves is stopped under the usual rules.
async fn require_safe_stop(
    context: &Context,
    transaction: &Transaction,
    relocation: Relocation,
) -> Result<()> {
    if !context.host.addresses()?.contains(&relocation.old) {
        return Ok(());
    }
    context.input.rollout.hold_lease(transaction).await?;
    let Some(etcd) = Etcd::on_this_node(&context.host)? else { return Ok(()) };
    Ok(etcd.observe().await.may(Request::Stop).require(etcd::RECOVER_MEMBER)?)
}

/// The other members hear of the new address first if they can, since they would otherwise call the old one.
async fn notify_peers(host: &Host, relocation: Relocation) -> Result<()> {
    if let Some(etcd) = Etcd::on_this_node(host)? {
        let membership = etcd.observe().await;
        let can_decide = membership.has_quorum_without_this_node() && membership.has_quorum();
        if let Some(own) = membership.own().filter(|_| can_decide) {
            let urls = own.member.peer_urls.iter().map(|it| relocation.in_text(it)).collect();
            etcd.move_own_member(host, &membership, urls).await?;
        }
    }
    if !host.is_dry_run() {
        virtual_ip::hand_over(host).await;
    }
    Ok(())
}

async fn rejoin(context: &Context) -> Result<()> {
    let (host, timeouts) = (&context.host, Timeouts::default());
    KubeletWatch::new(host).until_healthy(timeouts.kubelet_health_check).await?;
    if let Some(etcd) = Etcd::on_this_node(host)? {
        etcd::await_own_member(host, timeouts.upgrade_manifests.into()).await?;
        let manifest = static_pods::read(host, Component::Etcd)?.unwrap_or_default();
        let urls =
            static_pods::flag_value(&manifest, "initial-advertise-peer-urls").unwrap_or_default();
        let membership =
            etcd.observe_until(&context.events, "etcd's quorum", |it| it.has_quorum()).await?;
        etcd.move_own_member(host, &membership, urls.split(',').map(String::from).collect())
            .await?;
    }
    if let Some(local) = node::api_endpoint(host)? {
        let (socket, admin) = (node::cri_socket(host)?, node::admin_kubeconfig(host)?);
        ComponentWatch::new(host, &socket, &Component::ALL, &admin)
            .await?
            .until_healthy(timeouts.upgrade_manifests)
            .await?;
        if let Some(endpoint) = virtual_ip::configured(host) {
            VirtualIp::plan(host, endpoint, &local)?.install(host).await?;
        }
        let previous = context.result().previous;
        moved_node::announce(host, previous).await?;
    }
    let api = host.connect(&access::kubeconfig(host, None)?, timeouts.kubernetes_api_call).await?;
    let since = host.service_start(kubelet::UNIT).await.unwrap_or_else(Timestamp::now);
    nodes::await_lease_renewal(&api, &node::own_name(host)?, since).await?;
    context.result().is_finished = true;
    Ok(())
}
