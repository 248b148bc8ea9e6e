//! Asking every host what it is, and one control-plane node what the cluster is.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::file::Identity;
use super::remote::{INSTALLED, Remote, UPLOADED, Unreachable};
use crate::cluster::operation::OperationStatus;
use crate::components::static_pods::Component;
use crate::config::release::Version;
use crate::config::{Addon, ClusterConfiguration, InventoryHost, Role, Sources};
use crate::io::host::Host;
use crate::io::wait::{PollResult, Wait};
use crate::phases::bundle::on_host::HostContents;
use crate::phases::node_status::{self, NodeStatus};
use crate::report::error::Report;
use crate::report::events::Events;
use crate::report::text::some_of;

/// sshd on a jump host starts to drop connections at ten that have yet to log in.
pub const HOSTS_AT_ONCE: usize = 30;
const THROUGH_JUMP_HOST: usize = 8;
/// For a command that an interrupted run has left at work on a host.
const LONGEST_COMMAND: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Default)]
pub struct Survey {
    /// In the file's order.
    pub hosts: Vec<Surveyed>,
    /// `None` until there is a cluster whose API answers.
    pub cluster: Option<ClusterView>,
    /// With `--bundle`, what the hosts have already, by their place in the survey.
    pub contents: BTreeMap<usize, HostContents>,
}

#[derive(Clone)]
pub struct Surveyed {
    pub host: InventoryHost,
    pub answer: Result<Answer, NoAnswer>,
}

#[derive(Clone)]
pub struct Answer {
    /// Where the survey has found our kubestrap on that host.
    pub program: String,
    /// This run has put it in its usual place since.
    was_installed: Cell<bool>,
    pub status: NodeStatus,
    /// How far its clock is ahead of this machine's, at the least.
    pub clock_offset: SignedDuration,
}

#[derive(Clone)]
pub struct NoAnswer {
    pub report: Report,
    pub is_unreachable: bool,
}

#[derive(Clone)]
pub struct ClusterView {
    pub version: Version,
    /// Every Node, with its name and address.
    pub nodes: Vec<InventoryHost>,
    /// Empty where etcd is external.
    pub members: Vec<Member>,
    /// As they are stored.
    pub settings: ClusterConfiguration,
    /// Whether a kubelet waits for a serving certificate that the file allows it.
    pub has_serving_requests: bool,
    /// The stored list.
    pub addons: Vec<Addon>,
    /// What `reconfigure` with the file would change in the cluster, but for the next.
    pub changes: Vec<String>,
    /// What would change in custom addons, and which addons would be removed.
    pub addon_changes: Vec<String>,
    /// What it would change on the hosts that were asked, by their place in the survey.
    pub node_changes: BTreeMap<usize, Vec<String>>,
}

#[derive(Clone, Deserialize)]
pub struct Member {
    pub name: String,
    pub id: String,
    #[serde(rename = "peerURLs")]
    pub peer_urls: Vec<String>,
    pub learner: bool,
    pub healthy: Option<bool>,
    pub version: Option<Version>,
}

/// How far a host is in the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Member,
    Initialising,
    Blank,
    Joining,
    Resetting,
    Unknown,
}

impl From<anyhow::Error> for NoAnswer {
    fn from(error: anyhow::Error) -> Self {
        Self { is_unreachable: error.is::<Unreachable>(), report: Report::from(&error) }
    }
}

impl Member {
    /// A member has no name until it has started.
    pub fn handle(&self) -> &str {
        if self.name.is_empty() { &self.id } else { &self.name }
    }
}

impl Survey {
    pub async fn take(remote: &Remote, hosts: &[InventoryHost]) -> Self {
        let ask = async |host: &InventoryHost| {
            let answer = ask(remote, host).await;
            remote.events.host_done(&host.address);
            Surveyed { host: host.clone(), answer: answer.map_err(NoAnswer::from) }
        };
        let at_once = if hosts.iter().any(|it| it.jump_host.is_some()) {
            THROUGH_JUMP_HOST
        } else {
            HOSTS_AT_ONCE
        };
        let mut answers: Vec<_> = futures::stream::iter(hosts.iter().enumerate())
            .map(async |(index, host)| (index, ask(host).await))
            .buffer_unordered(at_once)
            .collect()
            .await;
        answers.sort_by_key(|(index, _)| *index);
        Self { hosts: answers.into_iter().map(|(_, it)| it).collect(), ..Self::default() }
    }

    pub async fn of_this_machine(host: &Host) -> Result<Self> {
        let status = node_status::observe(host, Duration::from_secs(10)).await?;
        let entry = InventoryHost {
            address: status.node.clone(),
            role: Role::ControlPlane,
            ..InventoryHost::default()
        };
        let program = std::env::current_exe()?.to_string_lossy().into_owned();
        let answer = Ok(Answer::new(program, status, SignedDuration::ZERO));
        Ok(Self { hosts: vec![Surveyed { host: entry, answer }], ..Self::default() })
    }

    /// What a host says while a command changes it is out of date at once.
    pub async fn once_idle(
        events: &Events,
        mut first: Option<Self>,
        take: impl AsyncFn() -> Result<Self>,
    ) -> Result<Self> {
        let poll = async || {
            let survey = match first.take() {
                Some(survey) => survey,
                None => take().await?,
            };
            let busy =
                survey.hosts.iter().filter(|it| it.status().is_some_and(|status| status.busy));
            let Some(names) = some_of(busy.map(|it| it.host.address.as_str())) else {
                return Ok(PollResult::Ready(survey));
            };
            tokio::time::sleep(Duration::from_secs(1)).await;
            Ok(PollResult::Pending(format!("a kubestrap command is at work on {names}")))
        };
        Wait::new(events, "the hosts", LONGEST_COMMAND).until(poll).await
    }

    /// The cluster's, if one is unfinished.
    pub fn operation(&self) -> Option<&OperationStatus> {
        self.hosts[self.coordinator()?].status()?.operation.as_ref()
    }

    /// The control-plane host that holds the Lease and runs the steps that concern the cluster. For
    /// a new cluster, it is the one that runs init.
    pub fn coordinator(&self) -> Option<usize> {
        let stays = |(_, it): &(usize, &Surveyed)| {
            it.host.is_present() && it.host.is_control_plane() && it.answer.is_ok()
        };
        let candidates = self.hosts.iter().enumerate().filter(stays);
        candidates.min_by_key(|(_, it)| (it.state(), !it.has_api())).map(|(index, _)| index)
    }

    pub async fn ask_cluster(&mut self, remote: &Remote) -> Result<()> {
        let Some(coordinator) = self.coordinator().map(|index| &self.hosts[index]) else {
            return Ok(());
        };
        if coordinator.state() != State::Member || !coordinator.has_api() {
            return Ok(());
        }
        let words = |arguments: &[&str]| remote.words(coordinator.program(), arguments);
        let view_words = words(&["config", "view", "--inventory"]);
        let view = remote.text(&coordinator.host, &view_words, Vec::new());
        let members = async {
            if coordinator.component_version(Component::Etcd).is_none() {
                return Ok(Vec::new());
            }
            let mut result = remote
                .json(&coordinator.host, words(&["etcd", "members"]), String::new(), None)
                .await?;
            Ok(serde_json::from_value(result["members"].take())?)
        };
        let (view, members) =
            tokio::try_join!(view, members).with_context(|| coordinator.host.address.clone())?;
        let mut sources = Sources::new();
        sources.accept_any_release().stored("the cluster's configuration", &view);
        let stored = sources.cluster()?.value;
        self.cluster = Some(ClusterView {
            settings: stored.clone(),
            has_serving_requests: false,
            version: stored.kubernetes_version,
            addons: stored.addons.unwrap_or_default(),
            addon_changes: Vec::new(),
            nodes: sources.inventory()?.value.hosts,
            members,
            changes: Vec::new(),
            node_changes: BTreeMap::new(),
        });
        Ok(())
    }

    /// A host that cannot tell counts as not having answered.
    pub async fn ask_contents(&mut self, remote: &Remote, cri_socket: Option<String>) {
        let arguments: Vec<_> =
            ["bundle", "status"].map(String::from).into_iter().chain(cri_socket).collect();
        let ask = async |(index, it): (usize, &Surveyed)| {
            let result = remote
                .json(&it.host, remote.words(it.program(), &arguments), String::new(), None)
                .await;
            (index, result.and_then(|result| Ok(serde_json::from_value(result)?)))
        };
        let hosts = self
            .hosts
            .iter()
            .enumerate()
            .filter(|(_, it)| it.host.is_present() && it.answer.is_ok());
        let answers: Vec<_> =
            futures::stream::iter(hosts).map(ask).buffered(HOSTS_AT_ONCE).collect().await;
        for (index, answer) in answers {
            match answer {
                Ok(contents) => drop(self.contents.insert(index, contents)),
                Err(error) => self.hosts[index].answer = Err(NoAnswer::from(error)),
            }
        }
    }

    /// Whether a control-plane node has begun an upgrade that the others have yet to finish.
    pub fn is_upgrading(&self) -> bool {
        let Some(cluster) = &self.cluster else { return false };
        let is_apart = |it: &Surveyed| {
            let version = it.component_version(Component::ApiServer);
            version.is_some_and(|own| {
                own != cluster.version.upstream() || it.unfinished() == Some("upgrade")
            })
        };
        self.hosts
            .iter()
            .filter(|it| it.state() == State::Member && it.host.is_present())
            .any(is_apart)
    }
}

async fn ask(remote: &Remote, host: &InventoryHost) -> Result<Answer> {
    let asked = Timestamp::now();
    let (program, status): (_, NodeStatus) = remote.status(host).await?;
    let clock_offset =
        status.time.duration_since(status.time.clamp(asked, Timestamp::now().max(asked)));
    Ok(Answer::new(program, status, clock_offset))
}

impl Answer {
    pub fn new(program: String, status: NodeStatus, clock_offset: SignedDuration) -> Self {
        Self { program, was_installed: Cell::new(false), status, clock_offset }
    }
}

impl Surveyed {
    pub fn status(&self) -> Option<&NodeStatus> {
        self.answer.as_ref().ok().map(|it| &it.status)
    }

    pub fn program(&self) -> &str {
        match &self.answer {
            Ok(answer) if !answer.was_installed.get() => &answer.program,
            _ => INSTALLED,
        }
    }

    pub fn needs_kubestrap_installed(&self) -> bool {
        self.host.is_present() && self.program() == UPLOADED
    }

    pub async fn install_kubestrap(&self, remote: &Remote) -> Result<()> {
        remote.install(&self.host).await?;
        self.answer.iter().for_each(|it| it.was_installed.set(true));
        Ok(())
    }

    pub fn state(&self) -> State {
        match (self.status(), self.unfinished()) {
            (None, _) => State::Unknown,
            (_, Some("init")) => State::Initialising,
            (_, Some("join")) => State::Joining,
            (_, Some("reset")) => State::Resetting,
            (Some(status), _) if status.role.is_some() => State::Member,
            _ => State::Blank,
        }
    }

    pub fn unfinished(&self) -> Option<&str> {
        Some(&self.status()?.unfinished.as_ref()?.command)
    }

    pub fn has_api(&self) -> bool {
        self.status().and_then(|it| it.cluster.as_ref()).is_some_and(|it| it.answers)
    }

    pub fn component_version(&self, component: Component) -> Option<Version> {
        let found = self.status()?.components.iter().find(|it| it.name == component.name())?;
        found.version.as_ref()?.parse().ok()
    }

    /// The older of the installed kubelet and the one that runs.
    pub fn kubelet_version(&self) -> Option<Version> {
        let status = self.status()?;
        let installed = status.kubelet.version.as_ref().and_then(|it| it.parse().ok());
        let running = status.registration.as_ref().and_then(|it| it.kubelet_version.clone());
        installed.into_iter().chain(running).map(|it: Version| it.upstream()).min()
    }

    /// `None` for a host that does not answer, or has no address to choose.
    pub fn identity(&self) -> Option<Identity> {
        let status = self.status()?;
        let registered = status.registration.as_ref().and_then(|it| it.addresses.first().copied());
        let reached_at = self.host.address.parse().ok().filter(|it| status.addresses.contains(it));
        let address = self.host.node_ip.or(registered).or(reached_at).or(status.default_address)?;
        Some(Identity {
            name: self.host.name.clone().unwrap_or(status.node.clone()),
            address,
            of_other_family: status
                .addresses
                .iter()
                .copied()
                .filter(|it| it.is_ipv6() != address.is_ipv6())
                .collect(),
        })
    }
}
