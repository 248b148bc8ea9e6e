//! Changing who etcd's members are. Each call is one attempt, which etcd may turn down for now.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Pod;
use prost::Message;

use super::messages::{ById, MemberAddRequest, MemberAddResponse, MemberUpdateRequest};
use super::{Etcd, Member, MemberState, Membership, Request};
use crate::components::static_pods::CLIENT_URLS_ANNOTATION;
use crate::io::host::Host;
use crate::io::kube::{Cluster, SYSTEM};
use crate::io::wait::{PollResult, Wait};

/// Longer than etcd's own limit for a proposal, so that its reason arrives.
const LONGEST_CHANGE: Duration = Duration::from_secs(10);

/// The client URLs that the members' mirror Pods announce. Those of departed nodes may linger.
pub async fn announced_urls(api: &Cluster) -> Result<Vec<String>> {
    let selector = [("labelSelector", "component=etcd,tier=control-plane")];
    let pods = api.list::<Pod>(SYSTEM, &selector).await?.into_iter();
    let lists = pods.filter_map(|pod| pod.metadata.annotations?.remove(CLIENT_URLS_ANNOTATION));
    Ok(lists.filter_map(|urls| urls.split(',').next().map(String::from)).collect())
}

impl Etcd {
    /// Returns all members, the new one included.
    pub async fn add_self_as_learner(
        &self,
        host: &Host,
        membership: &Membership,
    ) -> Result<Vec<Member>> {
        let peer_urls = self.own.peer_url.iter().cloned().collect();
        let request = MemberAddRequest { peer_urls, is_learner: true };
        let addition = self.change::<MemberAddResponse>(membership.voters(), "Add", request);
        Ok(host.perform("add this node to etcd", addition).await?.members)
    }

    pub async fn promote(&self, host: &Host, membership: &Membership, id: u64) -> Result<()> {
        let promotion = self.change(membership.voters(), "Promote", ById { id });
        host.perform("promote this node's etcd member", promotion).await
    }

    /// Returns once a quorum confirms that the member is gone. Each attempt is decided on a new
    /// observation.
    pub async fn await_removal(&self, host: &Host, member: &Member, limit: Duration) -> Result<()> {
        let poll = async || {
            let membership = self.observe().await;
            if membership.has_quorum() && membership.get(member.id).is_none() {
                return Ok(PollResult::Ready(()));
            }
            if let Some(objection) = membership.may(Request::Remove(member.id)).objection() {
                return Ok(PollResult::Pending(objection));
            }
            Ok(PollResult::retry_on_error(self.remove(host, &membership, member).await))
        };
        Wait::new(host.events(), "etcd to remove the member", limit).until(poll).await?;
        host.events().done(format!("removed etcd member {member}"));
        Ok(())
    }

    /// Fails unless `membership` allows it.
    pub async fn remove(
        &self,
        host: &Host,
        membership: &Membership,
        member: &Member,
    ) -> Result<()> {
        let id = member.id;
        if let Some(objection) = membership.may(Request::Remove(id)).objection() {
            bail!(objection);
        }
        // A member that removes itself stops before it answers.
        let others = membership.voters().filter(|it| it.member.id != id);
        let removal = self.change(others, "Remove", ById { id });
        host.perform(format!("remove etcd member {member}"), removal).await
    }

    /// etcd reads its peer URL from its flags only at the first start. Returns whether a sole
    /// member still had another one, at which no joining node would have found it.
    pub async fn correct_sole_member(&self, host: &Host) -> Result<bool> {
        let members = self.members().await?;
        let ([member], Some(wanted)) = (&members[..], &self.own.peer_url) else {
            return Ok(false);
        };
        if member.peer_urls.contains(wanted) {
            return Ok(false);
        }
        let request = MemberUpdateRequest { id: member.id, peer_urls: vec![wanted.clone()] };
        let update =
            self.call::<()>(&self.seeds[0], "Cluster/MemberUpdate", request, LONGEST_CHANGE);
        host.perform(format!("give etcd's member the peer URL {wanted}"), update).await?;
        Ok(true)
    }

    /// Tells the members where to reach this node's. It takes a quorum.
    pub async fn move_own_member(
        &self,
        host: &Host,
        membership: &Membership,
        peer_urls: Vec<String>,
    ) -> Result<()> {
        let own =
            &membership.own().context("no member of etcd is recognised as this node's")?.member;
        if own.peer_urls == peer_urls {
            return Ok(());
        }
        let action =
            format!("give etcd's member {} the peer URL {}", own.handle(), peer_urls.join(","));
        let request = MemberUpdateRequest { id: own.id, peer_urls };
        host.perform(&action, self.change::<()>(membership.voters(), "Update", request)).await?;
        host.events().done("etcd's members know this node's new address");
        Ok(())
    }

    /// Goes through the leader, or else through any healthy one of `voters`.
    async fn change<Answer: Message + Default + 'static>(
        &self,
        voters: impl Iterator<Item = &MemberState>,
        verb: &str,
        request: impl Message + 'static,
    ) -> Result<Answer> {
        let healthy = voters.filter(|it| it.is_healthy());
        let voter = healthy.max_by_key(|it| it.status().is_some_and(|status| status.is_leader));
        let url = voter.and_then(|voter| voter.member.client_urls.first());
        let url = url.context("no other voting member is healthy")?;
        self.call(url, &format!("Cluster/Member{verb}"), request, LONGEST_CHANGE).await
    }
}
