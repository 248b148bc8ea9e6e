//! The cluster-wide turn to restart control-plane components: one node at a time keeps the quorum.

use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::{Cluster, SYSTEM, meta};
use crate::wait::{Seen, Wait};

const NAME: &str = "kubestrap-control-plane";

impl Cluster {
    /// Takes the turn for `length`, or extends it, waiting as long for another holder to finish.
    /// The holder's API server is away for part of its turn, so a turn is long and not kept alive.
    pub async fn take_turn(&self, node: &str, length: Duration) -> Result<()> {
        if self.is_dry_run() {
            return Ok(());
        }
        let look = async || {
            let claim = LeaseSpec {
                holder_identity: Some(node.to_owned()),
                lease_duration_seconds: Some(length.as_secs().try_into().unwrap_or(i32::MAX)),
                renew_time: Some(MicroTime(Timestamp::now())),
                ..LeaseSpec::default()
            };
            let claim_if_free = |lease: &mut Lease| {
                if holder(lease, Timestamp::now()).is_none_or(|holder| holder == node) {
                    lease.spec = Some(claim.clone());
                }
                Ok(())
            };
            let lease = match self.modify(SYSTEM, NAME, claim_if_free).await? {
                Some(lease) => Some(lease),
                None => {
                    self.create(&Lease { metadata: meta(SYSTEM, NAME), spec: Some(claim) }).await?
                }
            };
            Ok(match lease.as_ref().and_then(|lease| holder(lease, Timestamp::now())) {
                Some(holder) if holder == node => Seen::Ready(()),
                other => Seen::pending(format!("{} has it", other.unwrap_or("another node"))),
            })
        };
        Wait::new(&self.events, "the turn to restart control-plane components", length)
            .next_step(format!("finish the run on that node; if it is gone, `kubectl -n {SYSTEM} delete lease {NAME}`"))
            .until(look)
            .await
    }

    pub async fn end_turn_or_warn(&self, node: &str) {
        if let Err(error) = self.end_turn(node).await {
            self.events.warn(
                "turn-not-ended",
                format!("other nodes have to wait until this node's turn runs out: {error:#}"),
            );
        }
    }

    pub async fn end_turn(&self, node: &str) -> Result<()> {
        let release = |lease: &mut Lease| {
            if holder(lease, Timestamp::now()) == Some(node) {
                lease.spec = Some(LeaseSpec::default());
            }
            Ok(())
        };
        self.modify(SYSTEM, NAME, release).await.map(drop)
    }
}

fn holder(lease: &Lease, now: Timestamp) -> Option<&str> {
    let spec = lease.spec.as_ref()?;
    let age = now.duration_since(spec.renew_time.as_ref()?.0);
    let length = SignedDuration::from_secs(spec.lease_duration_seconds?.into());
    spec.holder_identity.as_deref().filter(|_| age < length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_ends_by_itself() {
        let spec = LeaseSpec {
            holder_identity: Some("cp1".to_owned()),
            lease_duration_seconds: Some(60),
            renew_time: Some(MicroTime(Timestamp::UNIX_EPOCH)),
            ..LeaseSpec::default()
        };
        let lease = Lease { spec: Some(spec), ..Lease::default() };
        let at = |second| holder(&lease, Timestamp::from_second(second).unwrap());
        assert_eq!([at(59), at(60)], [Some("cp1"), None]);
    }
}
