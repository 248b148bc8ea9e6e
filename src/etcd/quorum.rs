//! Waiting out an election, and saying that etcd has no quorum instead of waiting for an API server.

use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::{Etcd, Membership, Request, Verdict};
use crate::io::host::Host;
use crate::io::wait::{PollResult, Wait};
use crate::report::events::Events;

pub const RECOVER_MEMBER: &str =
    "bring that member back, or take it out with `kubestrap node remove NAME`";
/// Long enough for an election or a restart. A member that is away for longer needs its operator.
pub const SHORT_OUTAGE: Duration = Duration::from_secs(12);
/// For the last observation, which unanswered probes make slow.
const LONGEST_OBSERVATION: Duration = Duration::from_secs(20);

impl Etcd {
    pub async fn observe_until_it_may_stop(&self, events: &Events) -> Result<Membership> {
        let may_stop = |it: &Membership| it.may(Request::Stop) == Verdict::Allowed;
        self.observe_until(events, "etcd's other members", may_stop).await
    }

    /// Observes until `is_good` accepts what it sees, or else for as long as a short outage lasts.
    pub async fn observe_until(
        &self,
        events: &Events,
        what: &str,
        is_good: impl Fn(&Membership) -> bool,
    ) -> Result<Membership> {
        let started = Instant::now();
        let poll = async || {
            let membership = self.observe().await;
            if is_good(&membership) || started.elapsed() >= SHORT_OUTAGE {
                return Ok(PollResult::Ready(membership));
            }
            let problem = membership.unhealthy_voters().or(membership.silence().map(String::from));
            Ok(PollResult::Pending(problem.unwrap_or("no quorum confirms its members".to_owned())))
        };
        Wait::new(events, what, SHORT_OUTAGE + LONGEST_OBSERVATION).until(poll).await
    }
}

/// Waits until this node's member has a leader. Another member's problem is no fault of this one.
pub async fn await_own_member(host: &Host, timeout: Duration) -> Result<()> {
    let Some(etcd) = Etcd::on_this_node(host)? else { return Ok(()) };
    let poll = async || {
        Ok(match etcd.own_status().await {
            Ok(status) if !status.has_leader => PollResult::pending("it has no leader"),
            answer => PollResult::retry_on_error(answer.map(drop)),
        })
    };
    Wait::new(host.events(), "this node's etcd member", timeout).until(poll).await
}

/// Fails only if this node has a member that answers, and stays without a quorum.
pub async fn require_quorum(host: &Host) -> Result<()> {
    let Ok(Some(etcd)) = Etcd::on_this_node(host) else { return Ok(()) };
    // Asking a dead member takes seconds, so the others are only asked if this one has no leader.
    if !etcd.own_status().await.is_ok_and(|status| !status.has_leader) {
        return Ok(());
    }
    let poll = async || {
        let membership = etcd.observe().await;
        if membership.has_quorum() || membership.silence().is_some() {
            return Ok(PollResult::Ready(()));
        }
        let unhealthy = membership.unhealthy_voters().unwrap_or_default();
        Ok(PollResult::Pending(format!("etcd has no quorum\n{unhealthy}")))
    };
    Wait::new(host.events(), "an etcd leader", SHORT_OUTAGE)
        .next_step("bring those members back; if they are gone for good, `kubestrap etcd restore` a snapshot")
        .until(poll)
        .await
}
