//! From the file that was named to the input of restore's phases.

use std::path::Path;

use anyhow::Result;

use super::from_directory::archive_from_directory;
use super::{Restore, RestorePlan};
use crate::config::CriSocket;
use crate::io::host::Host;
use crate::node;
use crate::node::archive::Archive;
use crate::node::record::ChangeKind;
use crate::report::error::{Code, Failure};
use crate::rollout::Backup;
use crate::workflow::Session;

pub struct Request {
    pub archive: Archive,
    pub socket: Option<CriSocket>,
    pub is_confirmed: bool,
    pub assumes_members_stopped: bool,
    pub ignored_checks: Vec<String>,
}

/// `path` is an archive, an upgrade's backup or etcd's data directory.
pub fn open(host: &Host, path: &Path) -> Result<Archive> {
    if host.is_directory(path) {
        return archive_from_directory(host, path);
    }
    let file = host.open(path).map_err(|error| Failure::new(Code::Usage, format!("{error:#}")))?;
    Archive::verify(file, path)
}

pub fn prepare(host: &Host, session: &Session, request: Request) -> Result<Restore> {
    let attempt = session.found_transaction().filter(|it| it.data_swap().is_some());
    let backup = attempt.map_or_else(|| Backup::new(ChangeKind::Restore), Backup::of);
    Ok(Restore {
        plan: RestorePlan::survey(host, &request.archive, &backup)?,
        archive: request.archive,
        socket: request.socket.map_or_else(|| node::cri_socket(host), Ok)?,
        is_confirmed: request.is_confirmed,
        assumes_members_stopped: request.assumes_members_stopped,
        ignored_checks: request.ignored_checks,
        backup,
        interrupted_attempt: attempt.cloned(),
        rollout: session.rollout.clone(),
    })
}
