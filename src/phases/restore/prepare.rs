//! From the file that was named to the input of restore's phases.

use std::path::Path;

use anyhow::Result;

use super::Options;
use super::from_directory::archive_from_directory;
use super::{Restore, RestorePlan};
use crate::io::host::Host;
use crate::node;
use crate::node::archive::Archive;
use crate::node::record::ChangeKind;
use crate::report::error::{Code, Failure};
use crate::rollout::Backup;
use crate::workflow::Session;

/// `path` is an archive, an upgrade's backup or etcd's data directory.
pub fn open(host: &Host, path: &Path) -> Result<Archive> {
    if host.is_directory(path) {
        return archive_from_directory(host, path);
    }
    let file = host.open(path).map_err(|error| Failure::new(Code::Usage, format!("{error:#}")))?;
    Archive::verify(file, path)
}

pub fn prepare(
    host: &Host,
    session: &Session,
    archive: Archive,
    options: Options,
) -> Result<Restore> {
    let attempt = session.found_transaction().filter(|it| it.data_swap().is_some());
    let backup = attempt.map_or_else(|| Backup::new(ChangeKind::Restore), Backup::of);
    Ok(Restore {
        plan: RestorePlan::survey(host, &archive, &backup)?,
        archive,
        socket: options.socket.clone().map_or_else(|| node::cri_socket(host), Ok)?,
        options,
        backup,
        interrupted_attempt: attempt.cloned(),
        rollout: session.rollout.clone(),
    })
}
