//! What may be done to etcd's members, as a pure function of one observation.

#[cfg(test)]
mod tests;

use super::membership::{Source, problems};
use super::{MemberState, Membership, Probe};
use crate::report::error::{Code, Failure};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    /// Stop this node's member, to start it again.
    Stop,
    /// Take the member with this id out of the cluster.
    Remove(u64),
    /// Delete the data on this node.
    DeleteData,
    /// Start a new cluster from a snapshot on this node.
    Restore,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Allowed,
    Refused(String),
    /// It cannot be told from here. That permits no more than a refusal does.
    Unknown(String),
}

impl Verdict {
    pub fn objection(self) -> Option<String> {
        match self {
            Self::Allowed => None,
            Self::Refused(why) | Self::Unknown(why) => Some(why),
        }
    }

    pub fn require(self, next_step: &str) -> Result<(), Failure> {
        let refusal = |why| Failure::new(Code::Preflight, why).next_step(next_step);
        self.objection().map(refusal).map_or(Ok(()), Err)
    }
}

/// The next thing to do for a node that leaves the cluster.
#[derive(Clone, Debug, PartialEq)]
pub enum Leaving {
    /// After that, observe again.
    RemoveMember(u64),
    DeleteData,
    /// No other member counts on this one, but its data may be the last copy, for this reason.
    KeepData(String),
    /// It has no data to vote with, but could not be taken off the list, for this reason.
    StaysListed(String),
    Refused(String),
}

fn majority(voters: usize) -> usize {
    voters / 2 + 1
}

impl Membership {
    pub fn may(&self, request: Request) -> Verdict {
        if let Source::Unknown(why) = &self.source {
            return Verdict::Unknown(format!("etcd's members are unknown: {why}"));
        }
        match request {
            Request::Stop => self.may_stop(),
            Request::Remove(id) => self.may_remove(id),
            Request::DeleteData => self.may_delete_data(),
            Request::Restore => self.may_restore(),
        }
    }

    /// `was_only_voter`: an interrupted reset found it so, and then stopped it.
    pub fn leaving(&self, has_data: bool, was_only_voter: bool) -> Leaving {
        let objection = match (self.may(Request::DeleteData).objection(), self.own()) {
            (None, _) => return Leaving::DeleteData,
            (Some(_), None) if !has_data && self.has_quorum() => return Leaving::DeleteData,
            (Some(why), None) => why,
            (Some(_), Some(own)) => match self.may(Request::Remove(own.member.id)).objection() {
                None => return Leaving::RemoveMember(own.member.id),
                Some(why) => why,
            },
        };
        if self.is_only_voter() && was_only_voter {
            Leaving::DeleteData
        } else if self.is_only_voter() {
            Leaving::KeepData("etcd does not answer, and this is its only member".to_owned())
        } else if !has_data {
            Leaving::StaysListed(objection)
        } else if self.own().is_none() && self.knows_own_id && !self.members.is_empty() {
            Leaving::KeepData("this member was removed, and the others have no quorum".to_owned())
        } else if self.is_replaced() {
            Leaving::KeepData("the cluster was restored from a snapshot without it".to_owned())
        } else {
            Leaving::Refused(objection)
        }
    }

    /// Whether the other voters have a quorum while this node's member stays listed, and is gone.
    pub fn has_quorum_without_this_node(&self) -> bool {
        self.other_voters().filter(|it| it.is_healthy()).count() >= majority(self.voters().count())
    }

    /// The only voter's own list cannot be behind, since every change passes through it.
    pub fn is_only_voter(&self) -> bool {
        self.own().is_some_and(|own| !own.member.is_learner) && self.other_voters().count() == 0
    }

    fn is_replaced(&self) -> bool {
        let is_new_cluster = |it: &MemberState| matches!(it.probe, Probe::OtherCluster);
        !self.has_quorum() && self.members.iter().any(is_new_cluster)
    }

    fn may_stop(&self) -> Verdict {
        let Some(own) = self.own() else {
            return Verdict::Unknown("no member of etcd is recognised as this node's".to_owned());
        };
        let Some(unhealthy) = self.unhealthy_voters() else { return Verdict::Allowed };
        let is_leaderless = |it: &MemberState| it.status().is_some_and(|it| !it.has_leader);
        let is_stopped = |it: &MemberState| matches!(it.probe, Probe::Stopped(_));
        // Then there is no quorum that this member is part of.
        let casts_no_vote = own.member.is_learner
            || is_stopped(own)
            || self.voters().all(|it| !it.is_healthy())
                && (is_leaderless(own)
                    || self.other_voters().all(|it| is_leaderless(it) || is_stopped(it)));
        if casts_no_vote {
            return Verdict::Allowed;
        }
        let why = format!(
            "this node's etcd may only be stopped while all others are healthy:\n{unhealthy}"
        );
        if self.has_quorum() { Verdict::Refused(why) } else { Verdict::Unknown(why) }
    }

    fn may_remove(&self, id: u64) -> Verdict {
        let unhealthy = problems(self.voters());
        if !self.has_quorum() {
            return Verdict::Unknown(format!(
                "etcd has no quorum to remove a member with, as far as this node can see:\n{unhealthy}"
            ));
        }
        let Some(leaving) = self.get(id).filter(|it| !it.member.is_learner) else {
            return Verdict::Allowed;
        };
        let staying = self.voters().filter(|it| it.member.id != id);
        if staying.clone().filter(|it| it.is_healthy()).count() >= majority(staying.count()) {
            return Verdict::Allowed;
        }
        let name = if leaving.is_local { "this node".to_owned() } else { leaving.member.handle() };
        Verdict::Refused(format!(
            "without {name}, etcd would lose its quorum and the cluster would stop:\n{unhealthy}"
        ))
    }

    fn may_delete_data(&self) -> Verdict {
        if !self.has_quorum() {
            let why = problems(self.voters());
            return Verdict::Unknown(format!("no quorum confirms etcd's members:\n{why}"));
        }
        match self.own() {
            // The operator has asked for the end of this cluster.
            Some(_) if self.is_only_voter() => Verdict::Allowed,
            Some(own) => Verdict::Refused(format!("{} is still a member", own.member)),
            None if self.knows_own_id => Verdict::Allowed,
            None => Verdict::Unknown("no member of etcd is recognised as this node's".to_owned()),
        }
    }

    fn may_restore(&self) -> Verdict {
        if self.members.is_empty() {
            return Verdict::Unknown(
                "neither the snapshot nor this host names etcd's members".to_owned(),
            );
        }
        let named = |is_chosen: fn(&Probe) -> bool| {
            let chosen = self.members.iter().filter(|it| !it.is_local && is_chosen(&it.probe));
            chosen.map(|it| it.member.whereabouts()).collect::<Vec<_>>()
        };
        let running =
            named(|it| matches!(it, Probe::Answers(_) | Probe::Running(_) | Probe::OtherCluster));
        if !running.is_empty() {
            return Verdict::Refused(format!(
                "other members of the old etcd still answer, and would go on as a second cluster: {}",
                running.join(", ")
            ));
        }
        let unasked = self.other_voters().filter(|it| matches!(it.probe, Probe::NotMade(_)));
        if unasked.clone().count() > 0 {
            let why = problems(unasked);
            return Verdict::Unknown(format!("cannot ask whether these members still run:\n{why}"));
        }
        let silent = named(|it| matches!(it, Probe::Silent(_)));
        let votes_with_us = self.has_quorum() && self.other_voters().count() > 0;
        if votes_with_us || silent.len() >= majority(self.voters().count()) {
            return Verdict::Unknown(format!(
                "these members do not answer, and if they are only cut off from this host, they still have a quorum: {}",
                silent.join(", ")
            ));
        }
        Verdict::Allowed
    }
}
