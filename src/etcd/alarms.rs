//! Ending the alarm of a full database, once every member has room again.

use anyhow::{Context, Result};

use super::client::QUICK;
use super::messages::{Alarm, AlarmList, AlarmRequest};
use super::{Etcd, MemberState, Membership};
use crate::io::host::Host;

const DEACTIVATE: i32 = 2;
const NO_SPACE: i32 = 1;
const QUOTA_METRIC: &str = "etcd_server_quota_backend_bytes ";
/// A member with less room than this would raise the alarm again with the next large write.
const LEAST_ROOM: f64 = 2e6;

/// Whether this node's member reports the alarm of a full database.
pub async fn is_full(host: &Host) -> bool {
    let Ok(Some(etcd)) = Etcd::on_this_node(host) else { return false };
    etcd.own_status().await.is_ok_and(|status| status.alarms.iter().any(|it| it == super::NO_SPACE))
}

impl Etcd {
    /// The members that have no room below their quota, or that cannot be asked.
    pub async fn full_members(&self, membership: &Membership) -> Vec<String> {
        let mut full = Vec::new();
        for state in &membership.members {
            if self.room(state).await.is_none_or(|room| room < LEAST_ROOM) {
                full.push(state.member.handle());
            }
        }
        full
    }

    async fn room(&self, state: &MemberState) -> Option<f64> {
        let url = state.member.client_urls.first()?;
        let metrics = self.credentials.as_ref()?.get(url, "/metrics").await.ok()?;
        let metrics = String::from_utf8_lossy(&metrics);
        let quota = metrics.lines().find_map(|line| line.strip_prefix(QUOTA_METRIC))?;
        let quota: f64 = quota.parse().ok()?;
        // A negative quota means none.
        Some(if quota < 0.0 { f64::MAX } else { quota - state.status()?.database_bytes as f64 })
    }

    /// Other alarms stay.
    pub async fn disarm_no_space(&self) -> Result<()> {
        let url = self.seeds.first().context("etcd has no client URL")?;
        let ask =
            async |request| self.call::<AlarmList>(url, "Maintenance/Alarm", request, QUICK).await;
        for Alarm { member_id, kind } in ask(AlarmRequest::default()).await?.alarms {
            if kind == NO_SPACE {
                ask(AlarmRequest { action: DEACTIVATE, member_id, kind }).await?;
            }
        }
        Ok(())
    }
}
