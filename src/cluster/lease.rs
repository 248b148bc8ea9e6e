//! The Lease for restarting components or changing etcd's members: one node at a time keeps the quorum.

use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use crate::io::kube::{Cluster, SYSTEM, meta};
use crate::io::wait::{PollResult, Wait};

const NAME: &str = "kubestrap-control-plane";

impl Cluster {
    /// Acquires the Lease for `length`, or renews it, waiting up to `timeout` for another holder.
    /// The holder's API server is away at times, so the Lease is long and not kept alive.
    pub async fn acquire_lease(
        &self,
        node: &str,
        length: Duration,
        timeout: Duration,
    ) -> Result<()> {
        let poll = async || {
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
                Some(holder) if holder == node => PollResult::Ready(()),
                other => PollResult::pending(format!("{} has it", other.unwrap_or("another node"))),
            })
        };
        Wait::new(self.events(), format!("the Lease {NAME}"), timeout)
            .next_step(format!("let the run on that node finish, or run `kubestrap abandon` there; if it is gone, `kubectl -n {SYSTEM} delete lease {NAME}`"))
            .until_in_effect(poll)
            .await
    }

    pub async fn release_lease_or_warn(&self, node: &str) {
        if let Err(error) = self.release_lease(node).await {
            self.events().warn(
                "turn-not-ended",
                format!("other nodes have to wait until this node's Lease expires: {error:#}"),
            );
        }
    }

    pub async fn release_lease(&self, node: &str) -> Result<()> {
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
    fn a_lease_expires_by_itself() {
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
