//! Who etcd's members are, and how each is doing.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Context, Result, ensure};

use super::client::{QUICK, first_answer};
use super::messages::{MemberList, StatusResponse};
use super::quorum::NoLeader;
use super::{Etcd, Member};
use crate::release::Version;

#[derive(Clone, Debug)]
pub struct Status {
    pub version: Version,
    pub database_bytes: u64,
    pub is_leader: bool,
    pub has_leader: bool,
    pub revision: u64,
    /// Such as `NOSPACE`. They concern all members.
    pub alarms: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct MemberHealth {
    pub member: Member,
    pub is_local: bool,
    pub status: Result<Status, String>,
}

impl Etcd {
    /// As one member knows them, which it does even without a quorum.
    pub async fn members(&self) -> Result<Vec<Member>> {
        let list = async |url: &str| self.call(url, "Cluster/MemberList", (), QUICK).await;
        let list: MemberList =
            first_answer(&self.seeds, list).await.context("etcd does not answer")?;
        Ok(list.members)
    }

    /// Asks every member itself: one without a leader, or with an alarm, has an error too.
    /// Fails only if nobody tells who they are.
    pub async fn health(&self) -> Result<Vec<MemberHealth>> {
        Ok(self.answers().await?.into_iter().map(MemberHealth::judged).collect())
    }

    /// Like [`Self::health`], but only a member that does not answer has an error.
    pub async fn answers(&self) -> Result<Vec<MemberHealth>> {
        let examine = async |member: Member| {
            let status =
                first_answer(&member.client_urls, async |url| self.answer(url).await).await;
            let status = status.map_err(|error| format!("{error:#}"));
            MemberHealth { is_local: self.is_local(&member), member, status }
        };
        Ok(futures::future::join_all(self.members().await?.into_iter().map(examine)).await)
    }

    /// Fails also for a member that answers, but has no leader or reports an alarm.
    pub async fn status(&self, url: &str) -> Result<Status> {
        self.answer(url).await?.if_sound()
    }

    /// What this node's own member says, or the first of an external etcd's endpoints.
    pub async fn own_answer(&self) -> Result<Status> {
        first_answer(&self.seeds[..self.seeds.len().min(1)], async |url| self.answer(url).await)
            .await
    }

    async fn answer(&self, url: &str) -> Result<Status> {
        let answer: StatusResponse = self.call(url, "Maintenance/Status", (), QUICK).await?;
        let header = answer.header.unwrap_or_default();
        let alarms = answer
            .errors
            .iter()
            .filter_map(|error| Some(error.split_once("alarm:")?.1.trim().to_owned()));
        Ok(Status {
            version: answer.version.parse()?,
            database_bytes: answer.database_bytes,
            is_leader: header.member_id == answer.leader,
            has_leader: answer.leader != 0,
            revision: header.revision,
            alarms: alarms.collect::<BTreeSet<_>>().into_iter().collect(),
        })
    }

    /// Members are told apart by peer URL: one that has not started has no name.
    pub fn is_local(&self, member: &Member) -> bool {
        self.local_peer_url.as_ref().is_some_and(|own| member.peer_urls.contains(own))
    }
}

impl Status {
    fn if_sound(self) -> Result<Self> {
        ensure!(self.has_leader, NoLeader);
        ensure!(self.alarms.is_empty(), "it has raised the alarm {}", self.alarms.join(", "));
        Ok(self)
    }
}

impl MemberHealth {
    pub fn judged(self) -> Self {
        let status =
            self.status.and_then(|status| status.if_sound().map_err(|fault| fault.to_string()));
        Self { status, ..self }
    }
}

impl Member {
    /// What `node remove` takes for it.
    pub fn handle(&self) -> String {
        if self.name.is_empty() { format!("{:x}", self.id) } else { self.name.clone() }
    }
}

impl fmt::Display for Member {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.name.is_empty() { "unnamed" } else { &self.name };
        write!(out, "{name} (id {:x}, {})", self.id, self.peer_urls.join(","))
    }
}
