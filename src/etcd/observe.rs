//! Making the observation that [`Membership`] holds. No probe goes through a proxy.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;

use super::client::{QUICK, first_answer};
use super::external::is_withheld;
use super::membership::{Source, Status};
use super::messages::{Header, MemberList, MemberListRequest, StatusResponse};
use super::{Etcd, Member, MemberState, Membership, Probe};
use crate::io::kube;

/// A member that serves its clients has answered by then, which spares it the second probe.
const PEER_PROBE_DELAY: Duration = Duration::from_millis(300);

impl Etcd {
    pub async fn observe(&self) -> Membership {
        let (mut source, listed) = match (self.members().await, &self.own.data) {
            (Ok(members), _) => (Source::OneMember, members),
            (Err(error), Some(data)) if !data.members.is_empty() => {
                (Source::Stored(format!("{error:#}")), self.with_names(&data.members).await)
            }
            (Err(error), _) => return Membership::unknown(format!("{error:#}")),
        };
        let mut members = self.probe_all(listed).await;
        if let Ok(agreed) = self.agreed_members(&members).await {
            let is_same = |it: &Member| members.iter().any(|known| known.member == *it);
            if agreed.len() != members.len() || !agreed.iter().all(is_same) {
                members = self.probe_all(agreed).await;
            }
            source = Source::Quorum;
        }
        Membership { source, members, knows_own_id: self.own.data.is_some() }
    }

    /// For a list from elsewhere, such as an archive.
    pub async fn observe_listed(&self, members: Vec<Member>) -> Membership {
        let source = Source::Stored("the list is not etcd's own".to_owned());
        Membership { source, members: self.probe_all(members).await, knows_own_id: false }
    }

    /// As one member knows them, which it does even without a quorum.
    pub async fn members(&self) -> Result<Vec<Member>> {
        self.list(&self.seeds, false).await.context("etcd does not answer")
    }

    /// What this node's own member says, or the first of an external etcd's endpoints.
    pub async fn own_status(&self) -> Result<Status> {
        let own = &self.seeds[..self.seeds.len().min(1)];
        Ok(first_answer(own, async |url| self.status_at(url).await).await?.1)
    }

    /// A linearizable read, which only a quorum can answer.
    async fn agreed_members(&self, members: &[MemberState]) -> Result<Vec<Member>> {
        let voters = members
            .iter()
            .filter(|it| (it.is_healthy() || it.is_withheld()) && !it.member.is_learner);
        let urls: Vec<_> = voters.flat_map(|it| it.member.client_urls.clone()).collect();
        self.list(&urls, true).await
    }

    async fn list(&self, urls: &[String], linearizable: bool) -> Result<Vec<Member>> {
        let ask = async |url: &str| {
            let request = MemberListRequest { linearizable };
            let list: MemberList = self.call(url, "Cluster/MemberList", request, QUICK).await?;
            ensure!(self.is_own_cluster(&list.header.unwrap_or_default()), "it is another cluster");
            Ok(list.members)
        };
        first_answer(urls, ask).await
    }

    fn is_own_cluster(&self, header: &Header) -> bool {
        self.own.data.as_ref().is_none_or(|data| data.cluster_id == header.cluster_id)
    }

    /// Before 3.5.20, etcd stores no names in its database. A running member knows them.
    async fn with_names(&self, stored: &[Member]) -> Vec<Member> {
        let told = match (&self.credentials, &self.own.peer_url) {
            (Some(credentials), Some(url)) => credentials.members(url).await.unwrap_or_default(),
            _ => Vec::new(),
        };
        let named = |member: &Member| match told.iter().find(|it| it.urls == member.peer_urls) {
            Some(peer) if member.name.is_empty() => {
                Member { name: peer.name.clone(), ..member.clone() }
            }
            _ => member.clone(),
        };
        stored.iter().map(named).collect()
    }

    async fn probe_all(&self, members: Vec<Member>) -> Vec<MemberState> {
        let examine = async |member: Member| MemberState {
            is_local: self.is_local(&member),
            probe: self.probe(&member).await,
            member,
        };
        join_all(members.into_iter().map(examine)).await
    }

    async fn probe(&self, member: &Member) -> Probe {
        let as_client = async {
            let ask = async |url: &str| self.probe_client_port(url).await;
            match first_answer(&member.client_urls, ask).await {
                Ok(probe) => Err(probe),
                Err(error) => Ok(format!("{error:#}")),
            }
        };
        let as_peer = async {
            let Some(credentials) = &self.credentials else { return Ok(None) };
            tokio::time::sleep(PEER_PROBE_DELAY).await;
            Ok(Some(credentials.probe(&member.peer_urls).await))
        };
        // An answer at the client port ends both, as an error does.
        match futures::try_join!(as_client, as_peer) {
            Err(answer) => answer,
            Ok((why, Some(Probe::Running(_)))) => Probe::Running(why),
            Ok((why, None)) => Probe::Silent(why),
            Ok((_, Some(Probe::Stopped(_)))) if self.has_taken_address_of(member) => {
                Probe::Silent("its address is now this host's, so it cannot be asked".to_owned())
            }
            Ok((_, Some(probe))) => probe,
        }
    }

    async fn probe_client_port(&self, url: &str) -> Result<Probe> {
        match self.status_at(url).await {
            Ok((header, _)) if !self.is_own_cluster(&header) => Ok(Probe::OtherCluster),
            Ok((_, status)) => Ok(Probe::Answers(status)),
            Err(error) if !self.is_stacked() && is_withheld(&error) => {
                Ok(Probe::Withheld(self.version_by_http(url).await.ok()))
            }
            Err(error) => Err(error),
        }
    }

    fn has_taken_address_of(&self, member: &Member) -> bool {
        !self.is_local(member) && member.peer_urls.iter().any(|url| kube::is_this_machine(url))
    }

    pub(super) async fn status_at(&self, url: &str) -> Result<(Header, Status)> {
        let answer: StatusResponse = self.call(url, "Maintenance/Status", (), QUICK).await?;
        let header = answer.header.unwrap_or_default();
        let alarms = answer
            .errors
            .iter()
            .filter_map(|error| Some(error.split_once("alarm:")?.1.trim().to_owned()));
        let status = Status {
            version: answer.version.parse()?,
            database_bytes: answer.database_bytes,
            is_leader: header.member_id == answer.leader,
            has_leader: answer.leader != 0,
            revision: header.revision,
            alarms: alarms.collect::<BTreeSet<_>>().into_iter().collect(),
        };
        Ok((header, status))
    }

    /// By the id in this node's data. Without one, by address: a member that has not started has
    /// no name, and a name may have gone to a successor.
    pub fn is_local(&self, member: &Member) -> bool {
        match &self.own.data {
            Some(data) => member.id == data.member_id,
            None => {
                self.own.peer_url.as_ref().is_some_and(|own| member.peer_urls.contains(own))
                    || member.addresses().any(|address| self.own.addresses.contains(&address))
            }
        }
    }
}
