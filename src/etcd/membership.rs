//! Changing who etcd's members are. Each call is one attempt, which etcd may turn down for now.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use prost::Message;

use super::client::{QUICK, first_answer};
use super::messages::{
    ById, MemberAddRequest, MemberAddResponse, MemberList, MemberListRequest, MemberUpdateRequest,
};
use super::{Etcd, Member, MemberHealth};
use crate::cluster::{Cluster, SYSTEM};
use crate::static_pods::CLIENT_URLS_ANNOTATION;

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
    /// Also asks at these client URLs who the members are.
    pub fn also_at(mut self, urls: impl IntoIterator<Item = String>) -> Self {
        for url in urls {
            if !self.seeds.contains(&url) {
                self.seeds.push(url);
            }
        }
        self
    }

    /// The members as a quorum confirms them, with every change so far.
    pub async fn agreed_members(&self) -> Result<Vec<Member>> {
        let request = || MemberListRequest { linearizable: true };
        let list = async |url: &str| self.call(url, "Cluster/MemberList", request(), QUICK).await;
        Ok(first_answer::<MemberList>(&self.seeds, list).await?.members)
    }

    /// Returns all members, the new one included.
    pub async fn add_self_as_learner(&self, health: &[MemberHealth]) -> Result<Vec<Member>> {
        let peer_urls = self.local_peer_url.iter().cloned().collect();
        let request = MemberAddRequest { peer_urls, is_learner: true };
        Ok(self.change::<MemberAddResponse>(health, "Add", request).await?.members)
    }

    pub async fn promote(&self, health: &[MemberHealth], member: &Member) -> Result<()> {
        self.change(health, "Promote", ById { id: member.id }).await
    }

    pub async fn remove(&self, health: &[MemberHealth], member: &Member) -> Result<()> {
        // A member that removes itself stops before it answers.
        let others: Vec<_> =
            health.iter().filter(|it| it.member.id != member.id).cloned().collect();
        self.change(&others, "Remove", ById { id: member.id }).await
    }

    /// etcd reads its peer URL from its flags only at the first start. Returns whether a sole
    /// member still had another one, at which no joining node would have found it.
    pub async fn correct_sole_member(&self) -> Result<bool> {
        let members = self.members().await?;
        let ([member], Some(wanted)) = (&members[..], &self.local_peer_url) else {
            return Ok(false);
        };
        if self.is_local(member) {
            return Ok(false);
        }
        let request = MemberUpdateRequest { id: member.id, peer_urls: vec![wanted.clone()] };
        self.call::<()>(&self.seeds[0], "Cluster/MemberUpdate", request, LONGEST_CHANGE).await?;
        Ok(true)
    }

    /// Goes through the leader, or else through any healthy voter.
    async fn change<Answer: Message + Default + 'static>(
        &self,
        health: &[MemberHealth],
        verb: &str,
        request: impl Message + 'static,
    ) -> Result<Answer> {
        let voters = health.iter().filter(|it| !it.member.is_learner && it.status.is_ok());
        let voter = voters.max_by_key(|it| it.status.as_ref().is_ok_and(|status| status.is_leader));
        let url = voter.and_then(|voter| voter.member.client_urls.first());
        let url = url.context("no other voting member is healthy")?;
        self.call(url, &format!("Cluster/Member{verb}"), request, LONGEST_CHANGE).await
    }
}

impl MemberHealth {
    pub fn is_other_voter(&self) -> bool {
        !self.is_local && !self.member.is_learner
    }
}

/// Names each voter on another node that is not healthy, and why. `None` if they all are.
pub fn ailing_voters(health: &[MemberHealth]) -> Option<String> {
    let describe = |it: &MemberHealth| {
        Some(format!("etcd member {} is not healthy: {}", it.member, it.status.as_ref().err()?))
    };
    let lines: Vec<_> =
        health.iter().filter(|it| it.is_other_voter()).filter_map(describe).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}
