//! Turning a snapshot into a new member's data, with the tool in etcd's own image.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::Peer;
use crate::host::cri::{CgroupDriver, Job, JobEnd, Runtime};

/// etcd 3.6 has only the first do this, and older images of 3.5 have only the second.
const TOOLS: [&str; 2] = ["etcdutl", "etcdctl"];
const LONGEST_RESTORE: Duration = Duration::from_secs(60 * 60);
/// More than etcd takes from Kubernetes.
const REVISIONS_PER_SECOND: u64 = 10_000;
/// The start of 2020.
const EPOCH: i64 = 1_577_836_800;
const LEAST_BUMP: u64 = 1_000_000;

pub struct Rebuild<'a> {
    pub image: &'a str,
    pub cgroup_driver: CgroupDriver,
    pub snapshot: &'a Path,
    /// A new folder beside the snapshot. It gets the `member` folder.
    pub data: &'a Path,
    pub revision: u64,
    pub member: &'a Peer,
}

impl Rebuild<'_> {
    /// Makes the data of a cluster of one, whose id no earlier member shares.
    pub async fn run(&self, runtime: &Runtime<'_>) -> Result<()> {
        let (data, now) = (self.data, Timestamp::now());
        let Peer { name, urls } = self.member;
        let alone: Vec<_> = urls.iter().map(|url| format!("{name}={url}")).collect();
        let arguments = [
            "snapshot".to_owned(),
            "restore".to_owned(),
            self.snapshot.display().to_string(),
            format!("--data-dir={}", data.display()),
            format!("--name={name}"),
            format!("--initial-cluster={}", alone.join(",")),
            format!("--initial-advertise-peer-urls={}", urls.join(",")),
            format!("--initial-cluster-token=restored-{}", now.as_nanosecond()),
            format!("--bump-revision={}", bump(self.revision, now)),
            "--mark-compacted".to_owned(),
        ];
        let mut reasons = Vec::new();
        for tool in TOOLS {
            let job = Job {
                image: self.image,
                command: [&[tool.to_owned()], &arguments[..]].concat(),
                folder: self.snapshot.parent().unwrap_or(self.snapshot),
                cgroup_driver: self.cgroup_driver,
                limit: LONGEST_RESTORE,
            };
            match runtime.run_job(&job).await? {
                JobEnd::Succeeded => return Ok(()),
                JobEnd::NeverRan(reason) => reasons.push(format!("{tool}: {reason}")),
                JobEnd::Failed { code, log } => {
                    bail!("{tool} exits with status {code}:\n| {}", log.join("\n| "))
                }
            }
        }
        bail!("cannot run a restore tool from {}:\n{}", self.image, reasons.join("\n"))
    }
}

/// Watchers resync only if the revision passes all that they have seen. Nobody knows the last one of
/// a lost cluster, which may itself have been restored, so the new revision follows the clock.
fn bump(revision: u64, now: Timestamp) -> u64 {
    let seconds = u64::try_from(now.as_second() - EPOCH).unwrap_or(0);
    (seconds * REVISIONS_PER_SECOND).saturating_sub(revision).max(LEAST_BUMP)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_restore_passes_an_earlier_one_whichever_snapshot_is_older() {
        let restored = |revision: u64, time: &str| revision + bump(revision, time.parse().unwrap());
        let first = restored(5_000, "2030-01-01T00:00:00Z");
        let second = restored(first + 70_000, "2030-01-01T01:00:00Z");
        assert!(first + 70_000 < second);
        assert!(second + 70_000 < restored(100, "2030-01-01T02:00:00Z"));
        assert_eq!(restored(7, "1970-01-02T00:00:00Z"), 7 + LEAST_BUMP);
    }
}
