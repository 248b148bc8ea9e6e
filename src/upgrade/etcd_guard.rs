//! What has to hold around a restart of this node's etcd.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use super::etcd_rules::{self, Verdict};
use super::manifests::Change;
use crate::error::{Code, Failure};
use crate::etcd::{Etcd, MemberHealth};
use crate::host::Host;
use crate::node;
use crate::release::Version;
use crate::wait::{Seen, Wait};

/// Left free beyond the snapshot, since etcd is often on the same disk.
const SPARE_BYTES: u64 = 256 << 20;

/// Whether etcd's manifest is to be changed. An error if it must not be, and neither may the rest.
pub async fn may_upgrade(host: &Host, change: &Change, kubernetes: &Version) -> Result<bool> {
    let Some(etcd) = Etcd::on_this_node(host)?.filter(|_| change.is_needed()) else {
        return Ok(true);
    };
    let members = etcd.health().await?;
    check_others(&members)?;
    let version = |health: &MemberHealth| Some(health.status.as_ref().ok()?.version.clone());
    let local = members.iter().find(|health| health.is_local).and_then(version);
    let local = local.context("this node's etcd member is not healthy")?;
    let all: Vec<_> = members.iter().filter_map(version).collect();
    let running = node::version(host)?.unwrap_or(kubernetes.clone());
    match etcd_rules::check(&local, &all, &change.next, &running)? {
        Verdict::Go { warning } => {
            warning.inspect(|warning| host.events().warn("etcd-upgrade", warning));
            Ok(true)
        }
        Verdict::Skip { reason } => {
            host.events().warn("etcd-not-upgraded", reason);
            Ok(false)
        }
    }
}

/// For a snapshot in `folder`.
pub async fn check_space(host: &Host, etcd: &Etcd, folder: &Path) -> Result<()> {
    require_space(host, etcd.own_answer().await?.database_bytes, folder)
}

pub fn require_space(host: &Host, bytes: u64, folder: &Path) -> Result<()> {
    let (needed, free) = (bytes + SPARE_BYTES, host.free_bytes(folder)?);
    if free >= needed {
        return Ok(());
    }
    let message = format!(
        "a snapshot of etcd needs {} MiB in {}, which has {} MiB free",
        needed >> 20,
        folder.display(),
        free >> 20
    );
    Err(Failure::new(Code::Preflight, message)
        .next_step("free some space, old backups there first")
        .into())
}

/// Refuses unless every other member is healthy, and announces an outage that cannot be avoided.
pub async fn before_stop(host: &Host, etcd: &Etcd) -> Result<()> {
    let members = etcd.health().await?;
    check_others(&members)?;
    let voters = members.iter().filter(|health| !health.member.is_learner).count();
    if voters <= 2 {
        host.events().note(format!(
            "etcd has {voters} voting member(s), so the API is away while this one restarts"
        ));
    }
    Ok(())
}

fn check_others(members: &[MemberHealth]) -> Result<()> {
    let others: Vec<_> =
        members.iter().filter(|health| !health.is_local).filter_map(complaint).collect();
    if others.is_empty() {
        return Ok(());
    }
    let message = format!(
        "this node's etcd may only be stopped while all others are healthy:\n{}",
        others.join("\n")
    );
    Err(Failure::new(Code::Preflight, message)
        .next_step("bring that member back, or take it out with `kubestrap node remove NAME`")
        .into())
}

pub async fn await_members(host: &Host, etcd: &Etcd, limit: Duration) -> Result<()> {
    let look = async || {
        Ok(match etcd.health().await {
            Ok(members) => {
                members.iter().find_map(complaint).map_or(Seen::Ready(()), Seen::Pending)
            }
            Err(error) => Seen::Pending(format!("{error:#}")),
        })
    };
    Wait::new(host.events(), "every etcd member", limit).until(look).await
}

fn complaint(health: &MemberHealth) -> Option<String> {
    // A learner has no vote, so its health costs no quorum.
    health
        .status
        .as_ref()
        .err()
        .filter(|_| !health.member.is_learner)
        .map(|fault| format!("member {}: {fault}", health.member.name))
}
