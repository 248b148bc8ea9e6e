//! Whether a directory's file system can still be written to.

use std::path::Path;
use std::time::Duration;

use crate::components::static_pods::{self, Component};
use crate::etcd::Etcd;
use crate::io::host::Host;
use crate::report::error::{Code, Failure, Report};

/// etcd sets aside two logs of 64 MB, and grows its database in steps.
pub const ROOM_TO_WORK: u64 = 256_000_000;
/// With less, the disk is the likely cause of whatever has failed.
pub(super) const ROOM_TO_SURVIVE: u64 = 64_000_000;

/// For a command that is about to wait for the API, which cannot answer then.
pub async fn require_disk_of_silent_etcd(host: &Host) -> Result<(), Failure> {
    let manifest = static_pods::read(host, Component::Etcd).ok().flatten().unwrap_or_default();
    let directory = static_pods::data_directory(&manifest);
    let fault = directory.and_then(|it| disk_fault(host, Path::new(it), ROOM_TO_SURVIVE));
    let (Some(fault), Ok(Some(etcd))) = (fault, Etcd::on_this_node(host)) else { return Ok(()) };
    if etcd.own_status().await.is_ok() {
        return Ok(());
    }
    let Report { message, next_step, .. } = Report::from(&fault.into());
    Err(Failure::new(Code::Preflight, format!("this node's etcd is down, and {message}"))
        .next_step(next_step.unwrap_or_default()))
}

/// The same throughout that wait: on a full disk, etcd answers until its next write.
pub async fn watch_disk_of_etcd(host: &Host) -> Failure {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        if let Err(failure) = require_disk_of_silent_etcd(host).await {
            return failure;
        }
    }
}

pub fn disk_fault(host: &Host, directory: &Path, least_bytes: u64) -> Option<Failure> {
    let (space, place) = (host.space(directory).ok()?, directory.display());
    let fault = |problem: &str, step: &str| {
        let message = format!("the disk that holds {place} {problem}");
        Some(Failure::new(Code::ComponentFailed, message).next_step(step))
    };
    if space.is_read_only {
        fault("is read-only", "mount it writable; `dmesg` may say why it is not")
    } else if space.free_bytes < least_bytes {
        fault(
            &format!("is full: it has {} MB of free space", space.free_bytes / 1_000_000),
            &format!("free at least {} MB there, or make it larger", ROOM_TO_WORK / 1_000_000),
        )
    } else if !space.has_inodes {
        fault("is full: it has no free inodes", "delete files there that are not needed")
    } else {
        None
    }
}
