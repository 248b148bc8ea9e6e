//! Making this node a member of the stacked etcd: added as a learner, started, then promoted.
//! A learner has no vote, so until the last step nothing here can cost the others their quorum.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use k8s_openapi::api::core::v1::Node;

use super::{Join, control_plane};
use crate::cluster::nodes;
use crate::components::static_pods::{self, Component};
use crate::etcd::{self, Etcd, MEMBER_DIRECTORY, Member, MemberState, Membership, SHORT_OUTAGE};
use crate::io::kube::Cluster;
use crate::io::wait::{PollResult, Wait};
use crate::phases::Setup;
use crate::phases::manifest::Manifest;
use crate::report::error::{Code, Failure};
use crate::workflow::Context;

/// Of two additions at the same moment, etcd drops one and never answers it. This grows, so that a
/// slow etcd's answer arrives in the end.
const FIRST_ANSWER_TIME: Duration = Duration::from_secs(2);
const REMOVAL_STEP: &str = "if that node is gone for good, run `kubestrap node remove NAME` \
                            on a control-plane node; otherwise bring it back. Then join again";

pub async fn check(context: &Context<Join>) -> Result<()> {
    let Some(joiner) = Joiner::new(context).await? else { return Ok(()) };
    let limit = context.input.config.timeouts.etcd_api_call.to_std().min(SHORT_OUTAGE);
    let poll = async || {
        let membership = match joiner.observe().await {
            Ok(membership) => membership,
            Err(error) => return Ok(PollResult::pending(format!("{error:#}"))),
        };
        joiner.refuse_conflicts(&membership)?;
        // etcd takes no new member while a voter is away, but one that it has may go on.
        let problem = membership.unhealthy_voters().filter(|_| own(&membership).is_none());
        Ok(problem.map_or(PollResult::Ready(()), PollResult::Pending))
    };
    Wait::new(&context.events, "a healthy etcd", limit).next_step(REMOVAL_STEP).until(poll).await?;
    context.events.step("checked etcd");
    Ok(())
}

pub async fn join(context: &Context<Join>) -> Result<()> {
    let Some(joiner) = Joiner::new(context).await? else { return Ok(()) };
    if context.host.is_dry_run() {
        return joiner.dry_run().await;
    }
    let outcome = joiner.become_voter().await;
    let _deferral = context.events.interrupt().defer();
    if outcome.is_err()
        && let Err(error) = joiner.remove_learner().await
    {
        context.events.warn(
            "etcd-learner-left",
            format!(
                "this node may be left in etcd as a learner, which blocks other joins: {error:#}\n\
                 Join it again, or reset it."
            ),
        );
    }
    outcome
}

struct Joiner<'a> {
    context: &'a Context<Join>,
    etcd: Etcd,
    name: String,
    peer_url: String,
    directory: PathBuf,
}

fn own(membership: &Membership) -> Option<&Member> {
    membership.own().map(|it| &it.member)
}

fn members(membership: &Membership) -> Vec<Member> {
    membership.members.iter().map(|it| it.member.clone()).collect()
}

/// Where the control-plane nodes' members are, unless their settings say otherwise.
async fn usual_urls(api: &Cluster) -> Result<Vec<String>> {
    let address =
        |node: Node| nodes::internal_addresses(&node).next().filter(|_| nodes::is_marked(&node));
    Ok(api
        .list_as("", &[], address)
        .await?
        .into_iter()
        .flatten()
        .map(static_pods::client_url)
        .collect())
}

impl<'a> Joiner<'a> {
    /// `None` where etcd is external.
    async fn new(context: &'a Context<Join>) -> Result<Option<Self>> {
        let (host, cluster) = (&context.host, &context.settings().await?.cluster);
        let Some(local) = cluster.etcd.local() else {
            context.events.detail("etcd is external");
            return Ok(None);
        };
        // Patches and extraArgs may have changed any of these, so the manifest is asked.
        let manifest = match static_pods::read(host, Component::Etcd)? {
            Some(live) if context.input.setup == Setup::Finished => live,
            _ => control_plane::render(context, Component::Etcd, None).await?,
        };
        let flag = |name| {
            let value =
                static_pods::flag_value(&manifest, name).and_then(|it| it.split(',').next());
            value.map(String::from).with_context(|| format!("etcd's manifest has no --{name}"))
        };
        let (name, peer_url) = (flag("name")?, flag("initial-advertise-peer-urls")?);
        let directory =
            static_pods::data_directory(&manifest).map_or(local.data_dir.clone(), PathBuf::from);

        let (api, limit) = (context.admin().await?, context.input.config.timeouts.etcd_api_call);
        let at = |seeds| {
            anyhow::Ok(
                Etcd::stacked(host, &cluster.certificates_dir)?
                    .also_at(seeds)
                    .with_peer_url(peer_url.clone()),
            )
        };
        let find = async || {
            let announced = etcd::announced_urls(&api).await?;
            if !announced.is_empty() {
                return Ok(PollResult::Ready(at(announced)?));
            }
            // A new cluster's kubelet publishes that Pod only some seconds after init has ended.
            let usual = at(usual_urls(&api).await?)?;
            Ok(match usual.observe().await.if_answered() {
                Ok(_) => PollResult::Ready(usual),
                Err(_) => PollResult::pending("no etcd Pod in kube-system announces one"),
            })
        };
        let etcd = Wait::new(&context.events, "the addresses of etcd's members", limit)
            .next_step("check that the control-plane nodes' kubelets run: they publish those Pods")
            .until(find)
            .await?;
        Ok(Some(Self { context, etcd, name, peer_url, directory }))
    }

    fn has_data(&self) -> bool {
        etcd::has_data(&self.context.host, &self.directory)
    }

    /// An observation takes several TLS handshakes with each member.
    fn wait(&self, what: &str) -> Wait {
        let limit = self.context.input.config.timeouts.etcd_api_call;
        Wait::new(&self.context.events, what, limit).with_costly_polls()
    }

    /// A list that no quorum confirms may be behind, so nothing is decided by it.
    async fn observe(&self) -> Result<Membership> {
        let membership = self.etcd.observe().await.if_answered()?;
        if !membership.has_quorum() {
            bail!("etcd has no quorum\n{}", membership.unhealthy_voters().unwrap_or_default());
        }
        Ok(membership)
    }

    /// What no amount of waiting fixes.
    fn refuse_conflicts(&self, membership: &Membership) -> Result<()> {
        let remove = |member: &Member| {
            format!(
                "run `kubestrap node remove {}` on a control-plane node, then join again",
                member.handle()
            )
        };
        if own(membership).is_none() && membership.is_full() {
            bail!(
                Failure::new(Code::Preflight, "etcd is full (alarm NOSPACE), and takes no writes")
                    .next_step("run `kubestrap doctor` on a control-plane node, then join again")
            );
        }
        let namesake =
            membership.members.iter().find(|it| !it.is_local && it.member.name == self.name);
        let (message, step) = match (own(membership), namesake) {
            (None, Some(MemberState { member, .. })) => (
                format!("etcd has a member of this node's name at another address: {member}"),
                format!("choose another --node-name; or, if that node is gone, {}", remove(member)),
            ),
            (Some(member), _)
                if !member.is_learner && !member.name.is_empty() && !self.has_data() =>
            {
                (
                    format!(
                        "etcd counts this address as its member {member}, whose data is not in {}",
                        self.directory.display()
                    ),
                    remove(member),
                )
            }
            (None, _) if self.has_data() && self.context.input.setup != Setup::Unfinished => (
                format!(
                    "{} holds etcd data, but {} is no member of this cluster's etcd",
                    self.directory.display(),
                    self.peer_url
                ),
                "run `kubestrap reset`, then join again".to_owned(),
            ),
            _ => return Ok(()),
        };
        bail!(Failure::new(Code::NodeInUse, message).next_step(step))
    }

    async fn become_voter(&self) -> Result<()> {
        let (host, events) = (&self.context.host, &self.context.events);
        let membership = self
            .wait("etcd")
            .until(async || Ok(PollResult::retry_on_error(self.observe().await)))
            .await?;
        self.refuse_conflicts(&membership)?;
        match own(&membership) {
            Some(member) if !member.is_learner && host.exists(Component::Etcd.manifest_path()) => {
                events.step(format!("etcd has this node as member {member}"));
                return Ok(());
            }
            // etcd lets a member start from nothing only once.
            Some(member) if !member.name.is_empty() && !self.has_data() => {
                self.remove_learner().await?
            }
            Some(member) => events.step(format!("adopted etcd member {member}")),
            None if self.has_data() => {
                self.stop().await?;
                let place = host.move_aside(&self.directory, MEMBER_DIRECTORY)?;
                events.note(format!("moved an earlier attempt's etcd data to {}", place.display()));
            }
            None => {}
        }
        self.context.save_state(|_| ())?;
        let mut members = Some(self.add_learner().await?);
        while let Some(listed) = members {
            self.write_manifest(&listed).await?;
            members = self.promote(&listed).await?;
        }
        events.step("this node is a voting member of etcd");
        Ok(())
    }

    /// etcd takes one learner at a time, which queues joins. The deadline starts afresh whenever
    /// the queue moves.
    async fn add_learner(&self) -> Result<Vec<Member>> {
        let mut answer_time = FIRST_ANSWER_TIME;
        loop {
            let mut voters_at_first = None;
            let poll = async || {
                let membership = match self.observe().await {
                    Ok(membership) => membership,
                    Err(error) => return Ok(PollResult::pending(format!("{error:#}"))),
                };
                if own(&membership).is_some() {
                    return Ok(PollResult::Ready(Some(members(&membership))));
                }
                let voters = membership.other_voters().count();
                if voters > *voters_at_first.get_or_insert(voters) {
                    return Ok(PollResult::Ready(None));
                }
                // Where etcd is set to allow more learners, a second would spoil the first's list.
                if let Some(other) = membership.members.iter().find(|it| it.member.is_learner) {
                    let ahead =
                        format!("learner {} is ahead, and has not been promoted", other.member);
                    return Ok(PollResult::Pending(ahead));
                }
                let addition = self.etcd.add_self_as_learner(&self.context.host, &membership);
                Ok(match tokio::time::timeout(answer_time, addition).await {
                    Ok(Ok(members)) => PollResult::Ready(Some(members)),
                    Ok(Err(error)) => PollResult::Pending(
                        membership.unhealthy_voters().unwrap_or(format!("{error:#}")),
                    ),
                    Err(_) => {
                        answer_time *= 2;
                        PollResult::pending("it has not answered")
                    }
                })
            };
            let wait = self.wait("etcd to take a new member").next_step(REMOVAL_STEP);
            if let Some(members) = wait.until(poll).await? {
                return Ok(members);
            }
        }
    }

    async fn write_manifest(&self, members: &[Member]) -> Result<()> {
        let mut peers = Vec::new();
        for member in members {
            let name = if self.etcd.is_local(member) { self.name.clone() } else { member.handle() };
            peers.extend(member.peer_urls.iter().map(|url| (name.clone(), url.clone())));
        }
        let manifest = control_plane::render(self.context, Component::Etcd, Some(peers)).await?;
        control_plane::write(
            self.context,
            &Manifest::new(&self.context.host, Component::Etcd, manifest),
        )
    }

    /// etcd starts only if its manifest lists exactly the cluster's members. Returns them if they
    /// are no longer the `listed` ones.
    async fn promote(&self, listed: &[Member]) -> Result<Option<Vec<Member>>> {
        let ids = |members: &[Member]| members.iter().map(|it| it.id).collect::<BTreeSet<_>>();
        let mut watch = control_plane::watch(self.context, &[Component::Etcd]).await?;
        let poll = async || {
            let (container, observed) = (watch.poll().await, self.observe().await);
            if let Ok(now) = &observed
                && own(now).is_some_and(|member| member.name.is_empty())
                && ids(&members(now)) != ids(listed)
            {
                self.context
                    .events
                    .step("etcd's members have changed, so its manifest is written again");
                return Ok(PollResult::Ready(Some(members(now))));
            }
            let container = match container? {
                PollResult::Pending(seen) => format!(" ({seen})"),
                PollResult::Ready(()) => String::new(),
            };
            let membership = match observed {
                Ok(membership) => membership,
                Err(error) => return Ok(PollResult::pending(format!("{error:#}"))),
            };
            Ok(match own(&membership) {
                None => PollResult::pending("etcd does not list it"),
                // A vote for a member that does not run would count against the quorum.
                Some(member) if member.name.is_empty() => {
                    PollResult::pending(format!("it has not reached the others{container}"))
                }
                Some(member) if member.is_learner => PollResult::retry_on_error(
                    self.etcd
                        .promote(&self.context.host, &membership, member.id)
                        .await
                        .map(|()| None),
                ),
                Some(_) => PollResult::Ready(None),
            })
        };
        self.wait("this node's etcd to catch up")
            .next_step(format!(
                "check that this node and the other members reach each other's peer port, as in {}; \
                 etcd's log is in /var/log/pods",
                self.peer_url
            ))
            .until(poll)
            .await
    }

    /// Leaves the cluster as it was, and this node ready for another try. A voter stays.
    async fn remove_learner(&self) -> Result<()> {
        let (host, events) = (&self.context.host, &self.context.events);
        let mut was_learner = false;
        let mut attempt = async || {
            let membership = self.observe().await?;
            match own(&membership) {
                Some(member) if member.is_learner => {
                    was_learner = true;
                    self.etcd.remove(host, &membership, member).await.map(|()| true)
                }
                Some(_) => Ok(false),
                // The answer to an earlier attempt may have been lost.
                None => Ok(was_learner),
            }
        };
        let wait = Wait::new(events, "etcd to remove the learner", SHORT_OUTAGE);
        if wait.until(async || Ok(PollResult::retry_on_error(attempt().await))).await? {
            self.stop().await?;
            host.remove_directory(&self.directory.join(MEMBER_DIRECTORY))?;
            events.step("took this node's learner out of etcd again");
        }
        Ok(())
    }

    async fn stop(&self) -> Result<()> {
        let (host, config) = (&self.context.host, &self.context.input.config);
        host.remove(Component::Etcd.manifest_path())?;
        etcd::stop(host, &config.node_registration.cri_socket, &self.directory).await
    }

    async fn dry_run(&self) -> Result<()> {
        let mut members = self.etcd.members().await?;
        if !members.iter().any(|member| self.etcd.is_local(member)) {
            let url = &self.peer_url;
            self.context
                .events
                .step(format!("would add {url} to etcd as a learner, and promote it"));
            members.push(Member { peer_urls: vec![url.clone()], ..Member::default() });
        } else if self.context.host.exists(Component::Etcd.manifest_path()) {
            return Ok(());
        }
        self.write_manifest(&members).await
    }
}
