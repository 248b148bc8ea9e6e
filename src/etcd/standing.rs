//! Whether a member can leave.

use super::MemberHealth;

#[derive(Debug, PartialEq)]
pub enum Standing {
    /// It is no member, or the only voter.
    Free,
    /// `is_needed`: the others have a quorum only with it, until it has been removed.
    Removable {
        is_needed: bool,
    },
    /// The others have a quorum now, and would have none without it, removed or not.
    Indispensable,
    NoQuorum,
}

/// What becomes of the quorum if the member that `is_leaving` picks goes.
pub fn standing(health: &[MemberHealth], is_leaving: impl Fn(&MemberHealth) -> bool) -> Standing {
    let others = health.iter().filter(|it| !is_leaving(it) && !it.member.is_learner);
    let (count, healthy) = (others.clone().count(), others.filter(|it| it.status.is_ok()).count());
    let Some(own) = health.iter().find(|it| is_leaving(it)).filter(|_| count > 0) else {
        return Standing::Free;
    };
    let votes = !own.member.is_learner;
    let majority = |voters: usize| voters / 2 + 1;
    let quorum = majority(count + usize::from(votes));
    if healthy + usize::from(votes && own.status.is_ok()) < quorum {
        Standing::NoQuorum
    } else if healthy < majority(count) {
        Standing::Indispensable
    } else {
        Standing::Removable { is_needed: healthy < quorum }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::etcd::Member;
    use crate::etcd::members::Status;
    use crate::release::Version;

    /// This node's member comes first: `+` is a healthy voter, `-` a dead one, `l` a learner.
    fn cluster(members: &str) -> Vec<MemberHealth> {
        let up = Status {
            version: Version::new(3, 5, 16),
            database_bytes: 0,
            is_leader: false,
            has_leader: true,
            revision: 1,
            alarms: Vec::new(),
        };
        let member = |(index, state)| MemberHealth {
            member: Member { is_learner: state == 'l', ..Member::default() },
            is_local: index == 0,
            status: if state == '-' { Err("down".to_owned()) } else { Ok(up.clone()) },
        };
        members.chars().enumerate().map(member).collect()
    }

    #[test]
    fn a_member_leaves_only_if_the_others_keep_their_quorum() {
        for (members, expected) in [
            ("+", Standing::Free),
            ("+l", Standing::Free),
            ("l+", Standing::Removable { is_needed: false }),
            ("++", Standing::Removable { is_needed: true }),
            ("+-", Standing::NoQuorum),
            ("-+", Standing::NoQuorum),
            ("+++", Standing::Removable { is_needed: false }),
            ("-++", Standing::Removable { is_needed: false }),
            ("++-", Standing::Indispensable),
            ("++-l", Standing::Indispensable),
            ("+++-", Standing::Removable { is_needed: true }),
            ("+++--", Standing::Indispensable),
        ] {
            assert_eq!(standing(&cluster(members), |it| it.is_local), expected, "{members}");
        }
        assert_eq!(standing(&cluster("+++")[1..], |it| it.is_local), Standing::Free);
    }
}
