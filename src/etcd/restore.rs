//! Turning a snapshot into a new member's data, with the tool in etcd's own image.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::Peer;
use crate::components::static_pods;
use crate::config::release::{Minor, Version};
use crate::io::host::cri::{CgroupDriver, Job, JobEnd, Runtime};
use crate::report::text::quote_log;

/// From this minor on, etcdctl cannot restore.
const ETCDUTL_ONLY: Minor = Minor::new(3, 6);
/// The earlier images of that minor which Kubernetes built have no etcdutl.
const FIRST_WITH_ETCDUTL: (Version, &str) = (Version::new(3, 6, 5), "3.6.5-0");
const LONGEST_RESTORE: Duration = Duration::from_secs(60 * 60);
/// More than etcd takes from Kubernetes.
const REVISIONS_PER_SECOND: u64 = 10_000;
/// The start of 2020.
const EPOCH: i64 = 1_577_836_800;
const LEAST_BUMP: u64 = 1_000_000;

pub struct Rebuild<'a> {
    /// What [`restore_image`] names.
    pub image: &'a str,
    pub cgroup_driver: CgroupDriver,
    pub snapshot: &'a Path,
    /// A new directory beside the snapshot. It gets the `member` directory.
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
        for &tool in tools_in(self.image) {
            let job = Job {
                image: self.image,
                command: [&[tool.to_owned()], &arguments[..]].concat(),
                directory: self.snapshot.parent().unwrap_or(self.snapshot),
                cgroup_driver: self.cgroup_driver,
                limit: LONGEST_RESTORE,
            };
            match runtime.run_job(&job).await? {
                JobEnd::Succeeded => return Ok(()),
                JobEnd::NeverRan(reason) => reasons.push(format!("{tool}: {reason}")),
                JobEnd::Failed { code, log } => {
                    bail!("{tool} exits with status {code}:{}", quote_log(&log))
                }
            }
        }
        bail!("cannot run a restore tool from {}:\n{}", self.image, reasons.join("\n"))
    }
}

/// The image whose tool can restore a member that runs from `member_image`.
pub fn restore_image(member_image: &str) -> String {
    let (first, tag) = FIRST_WITH_ETCDUTL;
    let lacks_tool = |it: Version| it.minor() == ETCDUTL_ONLY && it.upstream() < first;
    // etcd's own images, whose tags start with `v`, have always had it.
    match Version::of_image(member_image).is_some_and(lacks_tool) && !member_image.contains(":v3.")
    {
        true => static_pods::with_tag(member_image, tag),
        false => member_image.to_owned(),
    }
}

/// Older images of 3.5 have only the second.
fn tools_in(image: &str) -> &'static [&'static str] {
    match Version::of_image(image) {
        Some(version) if version.minor() >= ETCDUTL_ONLY => &["etcdutl"],
        _ => &["etcdutl", "etcdctl"],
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
    fn an_image_without_a_restore_tool_gives_way_to_the_first_that_has_one() {
        for (tag, expected, tools) in [
            ("3.5.21-0", "3.5.21-0", 2),
            ("3.6.4-0", "3.6.5-0", 1),
            ("3.6.4-0@sha256:00", "3.6.5-0", 1),
            ("v3.6.4", "v3.6.4", 1),
            ("3.6.5-0", "3.6.5-0", 1),
            ("3.7.0-0", "3.7.0-0", 1),
            ("mine", "mine", 2),
        ] {
            let image = restore_image(&format!("r:5000/etcd:{tag}"));
            assert_eq!((tools_in(&image).len(), image), (tools, format!("r:5000/etcd:{expected}")));
        }
    }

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
