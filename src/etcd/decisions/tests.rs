use super::*;
use crate::config::release::Version;
use crate::etcd::{Member, Status};

/// This node's member comes first, with id 0. `+` is healthy, `!` healthy with an alarm, `l` a
/// learner, `0` leaderless, `r` running without an answer, `-` stopped, `?` silent, `x` not asked,
/// and `o` another cluster.
fn cluster(source: Source, members: &str) -> Membership {
    let answer = |has_leader, alarms: &[&str]| {
        Probe::Answers(Status {
            version: Version::new(3, 5, 16),
            database_bytes: 0,
            is_leader: false,
            has_leader,
            revision: 1,
            alarms: alarms.iter().map(ToString::to_string).collect(),
        })
    };
    let member = |(id, state)| MemberState {
        member: Member { id, is_learner: state == 'l', ..Member::default() },
        is_local: id == 0,
        probe: match state {
            '+' | 'l' => answer(true, &[]),
            '!' => answer(true, &["NOSPACE"]),
            '0' => answer(false, &[]),
            'r' => Probe::Running("starting".into()),
            '-' => Probe::Stopped("refused".into()),
            '?' => Probe::Silent("no answer".into()),
            'x' => Probe::NotMade("no route".into()),
            _ => Probe::OtherCluster,
        },
    };
    Membership {
        source,
        members: (0..).zip(members.chars()).map(member).collect(),
        knows_own_id: true,
    }
}

fn quorate(members: &str) -> Membership {
    cluster(Source::Quorum, members)
}

fn stored(members: &str) -> Membership {
    cluster(Source::Stored("etcd does not answer".into()), members)
}

fn word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Allowed => "allowed",
        Verdict::Refused(_) => "refused",
        Verdict::Unknown(_) => "unknown",
    }
}

#[test]
fn a_member_is_removed_only_if_the_others_keep_their_quorum() {
    for members in ["l+", "++", "!!", "+++", "-++", "+++-"] {
        assert_eq!(quorate(members).leaving(true, false), Leaving::RemoveMember(0), "{members}");
    }
    for members in ["++-", "++?", "++-l", "+++--"] {
        assert_eq!(word(quorate(members).may(Request::Remove(0))), "refused", "{members}");
    }
    assert_eq!(word(quorate("++?").may(Request::Remove(2))), "allowed");
    assert_eq!(word(quorate("-++").may(Request::Remove(2))), "refused");
    assert_eq!(word(quorate("+").may(Request::Remove(0))), "refused");
}

#[test]
fn without_a_quorum_no_voter_leaves_and_no_data_is_deleted_whatever_a_note_says() {
    let states = || "+!0r-?x".chars();
    for (own, other) in states().flat_map(|own| states().map(move |other| (own, other))) {
        for source in [Source::OneMember, Source::Stored(String::new())] {
            let membership = cluster(source, &format!("{own}{other}"));
            assert!(matches!(membership.leaving(true, true), Leaving::Refused(_)), "{own}{other}");
            assert!(matches!(membership.leaving(false, true), Leaving::StaysListed(_)));
        }
    }
    let unknown = Membership::unknown("its data is damaged");
    assert!(matches!(unknown.leaving(true, true), Leaving::Refused(_)));
    for request in [Request::Stop, Request::Remove(0), Request::DeleteData, Request::Restore] {
        assert_eq!(word(unknown.may(request)), "unknown");
    }
}

#[test]
fn data_is_deleted_only_for_the_only_voter_or_a_member_that_has_provably_left() {
    assert_eq!(quorate("+").leaving(true, false), Leaving::DeleteData);
    assert_eq!(quorate("+l").leaving(true, false), Leaving::DeleteData);
    let mut left = quorate("+++");
    left.members.remove(0);
    assert_eq!(left.leaving(true, false), Leaving::DeleteData);
    left.knows_own_id = false;
    assert!(matches!(left.leaving(true, false), Leaving::Refused(_)));
    assert_eq!(left.leaving(false, false), Leaving::DeleteData);
}

#[test]
fn data_that_nobody_counts_on_but_may_be_the_last_copy_is_kept() {
    assert!(matches!(stored("-").leaving(true, false), Leaving::KeepData(_)));
    assert_eq!(stored("-").leaving(true, true), Leaving::DeleteData);
    assert!(matches!(stored("-o?").leaving(true, false), Leaving::KeepData(_)));
    assert_eq!(word(quorate("+o+").may(Request::Remove(0))), "refused");
}

#[test]
fn a_member_stops_only_while_the_others_are_healthy_or_it_casts_no_vote() {
    for (membership, expected) in [
        (quorate("+"), "allowed"),
        (quorate("++"), "allowed"),
        (quorate("!!!"), "allowed"),
        (quorate("++?"), "refused"),
        (quorate("r+?"), "refused"),
        (quorate("+++-"), "refused"),
        (stored("r"), "allowed"),
        (stored("-??"), "allowed"),
        (stored("r0"), "allowed"),
        (stored("00?"), "allowed"),
        (stored("r0?"), "unknown"),
        (stored("rxx"), "unknown"),
        (cluster(Source::OneMember, "+?"), "unknown"),
    ] {
        assert_eq!(word(membership.may(Request::Stop)), expected, "{membership:?}");
    }
}

#[test]
fn a_restore_needs_to_know_that_no_second_cluster_can_go_on() {
    for (members, expected) in [
        ("", "unknown"),
        ("-", "allowed"),
        ("0--", "allowed"),
        ("0-?", "allowed"),
        ("0?", "allowed"),
        ("0??", "unknown"),
        ("0-x", "unknown"),
        ("0-0", "refused"),
        ("-r?", "refused"),
        ("-o", "refused"),
    ] {
        assert_eq!(word(stored(members).may(Request::Restore)), expected, "{members}");
    }
    assert_eq!(word(quorate("+-?").may(Request::Restore)), "unknown");
    assert_eq!(word(quorate("+").may(Request::Restore)), "allowed");
}
