//! Saying that etcd has no quorum, instead of waiting for an API server that cannot work.

use std::fmt;
use std::time::Duration;

use anyhow::Result;

use super::{Etcd, ailing_voters};
use crate::host::Host;
use crate::wait::{Seen, Wait};

/// Long enough for an election or a restart. A member that is away for longer needs its operator.
pub const SHORT_OUTAGE: Duration = Duration::from_secs(12);

#[derive(Debug)]
pub(super) struct NoLeader;

impl fmt::Display for NoLeader {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("it has no leader, so etcd has no quorum")
    }
}

impl std::error::Error for NoLeader {}

/// Fails only if this node has a member that runs, and stays without a leader.
pub async fn require_quorum(host: &Host) -> Result<()> {
    let Ok(Some(etcd)) = Etcd::on_this_node(host) else { return Ok(()) };
    let mut absent = None;
    let look = async || {
        if !etcd.status(&etcd.seeds[0]).await.is_err_and(|error| error.is::<NoLeader>()) {
            return Ok(Seen::Ready(()));
        }
        // Asking a dead member takes seconds, so it is done once.
        if absent.is_none() {
            absent = etcd.health().await.ok().as_deref().and_then(ailing_voters);
        }
        Ok(Seen::Pending(format!("etcd has no quorum\n{}", absent.as_deref().unwrap_or_default())))
    };
    Wait::new(host.events(), "an etcd leader", SHORT_OUTAGE)
        .next_step("bring those members back; if they are gone for good, `kubestrap etcd restore` a snapshot")
        .until(look)
        .await
}
