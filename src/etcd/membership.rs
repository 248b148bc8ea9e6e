//! One observation of etcd: who its members are, which is this node's, and how each is doing.

use std::collections::BTreeSet;
use std::fmt;

use super::Member;
use crate::config::release::Version;

/// The alarm of a database that has reached its quota.
pub const NO_SPACE: &str = "NOSPACE";

#[derive(Clone, Debug)]
pub struct Status {
    pub version: Version,
    pub database_bytes: u64,
    pub is_leader: bool,
    pub has_leader: bool,
    pub revision: u64,
    /// They concern all members.
    pub alarms: Vec<String>,
}

/// What came of asking one member.
#[derive(Clone, Debug)]
pub enum Probe {
    Answers(Status),
    /// An external member answers, and tells our user no more than its version.
    Withheld(Option<Version>),
    /// Only its peer port answers, as when it has started without a quorum.
    Running(String),
    /// Its host answers, and no member listens there.
    Stopped(String),
    /// Its address serves another cluster under the same CA, as after a restore there.
    OtherCluster,
    /// It may be switched off, or only cut off from this node.
    Silent(String),
    /// The question never left this node.
    NotMade(String),
}

#[derive(Clone, Debug)]
pub struct MemberState {
    pub member: Member,
    pub is_local: bool,
    pub probe: Probe,
}

/// Where the list of members comes from.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// A quorum has just confirmed it. This is the only meaning of "etcd has a quorum".
    Quorum,
    /// One member has told it, and may be behind.
    OneMember,
    /// No member tells it, for this reason, so it is read from data on this node.
    Stored(String),
    Unknown(String),
}

#[derive(Clone, Debug)]
pub struct Membership {
    pub source: Source,
    pub members: Vec<MemberState>,
    /// The data on this node names its member, so a list without that id is proof that it has left.
    pub knows_own_id: bool,
}

impl Membership {
    pub fn unknown(reason: impl fmt::Display) -> Self {
        Self {
            source: Source::Unknown(reason.to_string()),
            members: Vec::new(),
            knows_own_id: false,
        }
    }

    /// An alarm does not end it.
    pub fn has_quorum(&self) -> bool {
        self.source == Source::Quorum
    }

    /// Why no member has told who the members are, if none has.
    pub fn silence(&self) -> Option<&str> {
        match &self.source {
            Source::Quorum | Source::OneMember => None,
            Source::Stored(reason) | Source::Unknown(reason) => Some(reason),
        }
    }

    /// For a caller that has no use for a list that no member has told.
    pub fn if_answered(self) -> anyhow::Result<Self> {
        match self.silence() {
            Some(reason) => anyhow::bail!("{reason}"),
            None => Ok(self),
        }
    }

    pub fn own(&self) -> Option<&MemberState> {
        self.members.iter().find(|it| it.is_local)
    }

    pub fn get(&self, id: u64) -> Option<&MemberState> {
        self.members.iter().find(|it| it.member.id == id)
    }

    pub fn voters(&self) -> impl Iterator<Item = &MemberState> + Clone {
        self.members.iter().filter(|it| !it.member.is_learner)
    }

    pub fn other_voters(&self) -> impl Iterator<Item = &MemberState> + Clone {
        self.voters().filter(|it| !it.is_local)
    }

    pub fn alarms(&self) -> BTreeSet<&str> {
        let answers = self.members.iter().filter_map(MemberState::status);
        answers.flat_map(|it| &it.alarms).map(String::as_str).collect()
    }

    pub fn is_full(&self) -> bool {
        self.alarms().contains(NO_SPACE)
    }

    /// Names each voter on another node that is not healthy, and why. `None` if they all are.
    pub fn unhealthy_voters(&self) -> Option<String> {
        Some(problems(self.other_voters())).filter(|lines| !lines.is_empty())
    }
}

/// A line for each of these that is not healthy.
pub(super) fn problems<'a>(members: impl Iterator<Item = &'a MemberState>) -> String {
    let describe = |it: &MemberState| {
        Some(format!("etcd member {} is not healthy: {}", it.member, it.problem()?))
    };
    members.filter_map(describe).collect::<Vec<_>>().join("\n")
}

impl MemberState {
    pub fn status(&self) -> Option<&Status> {
        match &self.probe {
            Probe::Answers(status) => Some(status),
            _ => None,
        }
    }

    pub fn is_withheld(&self) -> bool {
        matches!(self.probe, Probe::Withheld(_))
    }

    pub fn version(&self) -> Option<&Version> {
        match &self.probe {
            Probe::Withheld(version) => version.as_ref(),
            _ => self.status().map(|status| &status.version),
        }
    }

    /// Whether it answers and has a leader, and so counts towards the quorum.
    pub fn is_healthy(&self) -> bool {
        self.problem().is_none()
    }

    pub fn problem(&self) -> Option<&str> {
        match &self.probe {
            Probe::Answers(status) if status.has_leader => None,
            Probe::Answers(_) => Some("it has no leader, so etcd has no quorum"),
            Probe::Withheld(_) => {
                Some("its health is unknown, since it tells that only to etcd's root role")
            }
            Probe::OtherCluster => Some("its address now serves another etcd cluster"),
            Probe::Running(why)
            | Probe::Stopped(why)
            | Probe::Silent(why)
            | Probe::NotMade(why) => Some(why),
        }
    }
}

impl Member {
    pub fn whereabouts(&self) -> String {
        format!("{} ({})", self.handle(), self.peer_urls.join(","))
    }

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
