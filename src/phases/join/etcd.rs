//! Making this node a member of the stacked etcd: added as a learner, started, then promoted.
//! A learner has no vote, so until the last step nothing here can cost the others their quorum.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};

use super::{Join, control_plane};
use crate::error::{Code, Failure};
use crate::etcd::{self, Etcd, Member, MemberHealth, SHORT_OUTAGE};
use crate::phases::Stage;
use crate::static_pods::{self, Component};
use crate::wait::{Seen, Wait};
use crate::workflow::Context;

const REMOVAL_STEP: &str = "if that node is gone for good, run `kubestrap node remove NAME` \
                            on a control-plane node; otherwise bring it back. Then join again";

pub async fn check(context: &Context<Join>) -> Result<()> {
    let Some(joiner) = Joiner::new(context).await? else { return Ok(()) };
    let limit = context.input.config.timeouts.etcd_api_call.to_std().min(SHORT_OUTAGE);
    let look = async || {
        let health = match joiner.etcd.health().await {
            Ok(health) => health,
            Err(error) => return Ok(Seen::pending(format!("{error:#}"))),
        };
        joiner.refuse_conflicts(&health)?;
        // etcd takes no new member while a voter is away, but one that it has may go on.
        let obstacle = etcd::ailing_voters(&health).filter(|_| own(&health).is_none());
        Ok(obstacle.map_or(Seen::Ready(()), Seen::Pending))
    };
    Wait::new(&context.events, "a healthy etcd", limit).next_step(REMOVAL_STEP).until(look).await?;
    context.events.step("checked etcd");
    Ok(())
}

pub async fn join(context: &Context<Join>) -> Result<()> {
    let Some(joiner) = Joiner::new(context).await? else { return Ok(()) };
    if context.host.is_dry_run() {
        return joiner.pretend().await;
    }
    let outcome = joiner.become_voter().await;
    if outcome.is_err()
        && let Err(error) = joiner.withdraw().await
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
    folder: PathBuf,
}

fn own(health: &[MemberHealth]) -> Option<&Member> {
    health.iter().find(|it| it.is_local).map(|it| &it.member)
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
            Some(live) if context.input.stage == Stage::Finished => live,
            _ => control_plane::render(context, Component::Etcd, None).await?,
        };
        let flag = |name| {
            let value =
                static_pods::flag_value(&manifest, name).and_then(|it| it.split(',').next());
            value.map(String::from).with_context(|| format!("etcd's manifest has no --{name}"))
        };
        let (name, peer_url) = (flag("name")?, flag("initial-advertise-peer-urls")?);
        let folder =
            static_pods::data_folder(&manifest).map_or(local.data_dir.clone(), PathBuf::from);

        let (api, limit) = (context.admin().await?, context.input.config.timeouts.etcd_api_call);
        let seeds = Wait::new(&context.events, "the addresses of etcd's members", limit)
            .next_step("check that the control-plane nodes' kubelets run: they publish those Pods")
            .until(async || {
                let urls = etcd::announced_urls(&api).await?;
                let none = "no etcd Pod in kube-system announces one";
                Ok(if urls.is_empty() { Seen::pending(none) } else { Seen::Ready(urls) })
            })
            .await?;
        let etcd = Etcd::stacked(host, &cluster.certificates_dir, seeds, peer_url.clone())?;
        Ok(Some(Self { context, etcd, name, peer_url, folder }))
    }

    fn has_data(&self) -> bool {
        etcd::has_data(&self.context.host, &self.folder)
    }

    fn wait(&self, what: &str) -> Wait {
        Wait::new(&self.context.events, what, self.context.input.config.timeouts.etcd_api_call)
    }

    async fn health(&self) -> Result<Vec<MemberHealth>> {
        self.wait("etcd").until(async || Ok(Seen::for_now(self.etcd.health().await))).await
    }

    /// What no amount of waiting mends.
    fn refuse_conflicts(&self, health: &[MemberHealth]) -> Result<()> {
        let remove = |member: &Member| {
            format!(
                "run `kubestrap node remove {}` on a control-plane node, then join again",
                member.handle()
            )
        };
        let namesake = health.iter().find(|it| !it.is_local && it.member.name == self.name);
        let (message, step) = match (own(health), namesake) {
            (None, Some(MemberHealth { member, .. })) => (
                format!("etcd has a member of this node's name at another address: {member}"),
                format!("choose another --node-name; or, if that node is gone, {}", remove(member)),
            ),
            (Some(member), _)
                if !member.is_learner && !member.name.is_empty() && !self.has_data() =>
            {
                (
                    format!(
                        "etcd counts this address as its member {member}, whose data is not in {}",
                        self.folder.display()
                    ),
                    remove(member),
                )
            }
            (None, _) if self.has_data() && self.context.input.stage != Stage::Unfinished => (
                format!(
                    "{} holds etcd data, but {} is no member of this cluster's etcd",
                    self.folder.display(),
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
        let health = self.health().await?;
        self.refuse_conflicts(&health)?;
        match own(&health) {
            Some(member) if !member.is_learner && host.exists(Component::Etcd.manifest_path()) => {
                events.step(format!("etcd has this node as member {member}"));
                return Ok(());
            }
            // etcd lets a member start from nothing only once.
            Some(member) if !member.name.is_empty() && !self.has_data() => self.withdraw().await?,
            Some(member) => events.step(format!("adopted etcd member {member}")),
            None if self.has_data() => {
                self.stop().await?;
                let place = host.move_aside(&self.folder, "member")?;
                events.note(format!("moved an earlier attempt's etcd data to {}", place.display()));
            }
            None => {}
        }
        self.context.remember(|_| ())?;
        self.write_manifest(&self.enrol().await?).await?;
        self.promote().await?;
        events.step("this node is a voting member of etcd");
        Ok(())
    }

    /// etcd takes one learner at a time, which queues joins. The deadline starts afresh whenever
    /// the queue moves.
    async fn enrol(&self) -> Result<Vec<Member>> {
        loop {
            let mut voters_at_first = None;
            let look = async || {
                let health = match self.etcd.health().await {
                    Ok(health) => health,
                    Err(error) => return Ok(Seen::pending(format!("{error:#}"))),
                };
                if own(&health).is_some() {
                    return Ok(Seen::Ready(Some(health.into_iter().map(|it| it.member).collect())));
                }
                let voters = health.iter().filter(|it| it.is_other_voter()).count();
                if voters > *voters_at_first.get_or_insert(voters) {
                    return Ok(Seen::Ready(None));
                }
                // Where etcd is set to allow more learners, a second would spoil the first's list.
                if let Some(other) = health.iter().find(|it| it.member.is_learner) {
                    let ahead =
                        format!("learner {} is ahead, and has not been promoted", other.member);
                    return Ok(Seen::Pending(ahead));
                }
                Ok(match self.etcd.add_self_as_learner(&health).await {
                    Ok(members) => Seen::Ready(Some(members)),
                    Err(error) => {
                        Seen::Pending(etcd::ailing_voters(&health).unwrap_or(format!("{error:#}")))
                    }
                })
            };
            let wait = self.wait("etcd to take a new member").next_step(REMOVAL_STEP);
            if let Some(members) = wait.until(look).await? {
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
        control_plane::write(self.context, Component::Etcd, &manifest)
    }

    async fn promote(&self) -> Result<()> {
        let mut watch = control_plane::watch(self.context, &[Component::Etcd]).await?;
        let look = async || {
            let container = match watch.look().await? {
                Seen::Pending(seen) => format!(" ({seen})"),
                Seen::Ready(()) => String::new(),
            };
            let health = match self.etcd.health().await {
                Ok(health) => health,
                Err(error) => return Ok(Seen::pending(format!("{error:#}"))),
            };
            Ok(match own(&health) {
                None => Seen::pending("etcd does not list it"),
                // A vote for a member that does not run would count against the quorum.
                Some(member) if member.name.is_empty() => {
                    Seen::pending(format!("it has not reached the others{container}"))
                }
                Some(member) if member.is_learner => {
                    Seen::for_now(self.etcd.promote(&health, member).await)
                }
                Some(_) => Seen::Ready(()),
            })
        };
        self.wait("this node's etcd to catch up")
            .next_step(format!(
                "check that this node and the other members reach each other's peer port, as in {}; \
                 etcd's log is in /var/log/pods",
                self.peer_url
            ))
            .until(look)
            .await
    }

    /// Leaves the cluster as it was, and this node ready for another try. A voter stays.
    async fn withdraw(&self) -> Result<()> {
        let (host, events) = (&self.context.host, &self.context.events);
        let mut was_learner = false;
        let mut attempt = async || {
            let members = self.etcd.agreed_members().await?;
            match members.iter().find(|member| self.etcd.is_local(member)) {
                Some(member) if member.is_learner => {
                    was_learner = true;
                    self.etcd.remove(&self.etcd.health().await?, member).await.map(|()| true)
                }
                Some(_) => Ok(false),
                // The answer to an earlier attempt may have been lost.
                None => Ok(was_learner),
            }
        };
        let wait = Wait::new(events, "etcd to remove the learner", SHORT_OUTAGE);
        if wait.until(async || Ok(Seen::for_now(attempt().await))).await? {
            self.stop().await?;
            host.remove_folder(&self.folder.join("member"))?;
            events.step("took this node's learner out of etcd again");
        }
        Ok(())
    }

    async fn stop(&self) -> Result<()> {
        let (host, config) = (&self.context.host, &self.context.input.config);
        host.remove(Component::Etcd.manifest_path())?;
        etcd::stop(host, &config.node_registration.cri_socket, &self.folder).await
    }

    async fn pretend(&self) -> Result<()> {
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
