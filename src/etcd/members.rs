//! Who etcd's members are, and how each is doing.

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
}

#[derive(Clone, Debug)]
pub struct MemberHealth {
    pub member: Member,
    pub is_local: bool,
    /// An error also for a member that answers, but has no leader or reports an alarm.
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

    /// Asks every member itself. Fails only if nobody tells who they are.
    pub async fn health(&self) -> Result<Vec<MemberHealth>> {
        let examine = async |member: Member| {
            let status =
                first_answer(&member.client_urls, async |url| self.status(url).await).await;
            let status = status.map_err(|error| format!("{error:#}"));
            MemberHealth { is_local: self.is_local(&member), member, status }
        };
        Ok(futures::future::join_all(self.members().await?.into_iter().map(examine)).await)
    }

    pub async fn status(&self, url: &str) -> Result<Status> {
        let answer: StatusResponse = self.call(url, "Maintenance/Status", (), QUICK).await?;
        ensure!(answer.leader != 0, NoLeader);
        ensure!(answer.errors.is_empty(), answer.errors.join(", "));
        Ok(Status {
            version: answer.version.parse()?,
            database_bytes: answer.database_bytes,
            is_leader: answer.header.is_some_and(|header| header.member_id == answer.leader),
        })
    }

    /// Members are told apart by peer URL: one that has not started has no name.
    pub fn is_local(&self, member: &Member) -> bool {
        self.local_peer_url.as_ref().is_some_and(|own| member.peer_urls.contains(own))
    }
}

impl fmt::Display for Member {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.name.is_empty() { "unnamed" } else { &self.name };
        write!(out, "{name} (id {:x}, {})", self.id, self.peer_urls.join(","))
    }
}
