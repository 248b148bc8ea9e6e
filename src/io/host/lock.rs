//! One run at a time on a node. The kernel drops the lock when its holder dies, however it dies.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result};

use super::{Host, paths};
use crate::report::error::{Code, Failure};

impl Host {
    /// Holds the node until the returned file is dropped. A dry run needs no lock, nor does a user
    /// who may not take it, since that user cannot change the node either.
    pub fn lock(&self, command: &str) -> Result<Option<File>> {
        if self.is_dry_run() { Ok(None) } else { lock_at(Path::new(paths::LOCK), command) }
    }
}

fn lock_at(path: &Path, command: &str) -> Result<Option<File>> {
    let failed = || format!("cannot lock {}", path.display());
    let mut options = OpenOptions::new();
    let mut file = match options.read(true).write(true).create(true).mode(0o600).open(path) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => return Ok(None),
        result => result.with_context(failed)?,
    };
    match lock_past_probes(&file) {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            let holder = io::read_to_string(&file).unwrap_or_default();
            let message = format!("another run holds this node: {}", holder.trim());
            return Err(Failure::new(Code::Locked, message)
                .next_step("let it finish or end it, then run this command again")
                .into());
        }
        Err(TryLockError::Error(error)) => return Err(error).with_context(failed),
    }
    let since = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ");
    let holder = format!("`{command}`, process {}, since {since}\n", std::process::id());
    file.set_len(0).and_then(|()| file.write_all(holder.as_bytes())).with_context(failed)?;
    Ok(Some(file))
}

/// [`Host::is_locked`] holds a shared lock for an instant, which must not refuse a run.
fn lock_past_probes(file: &File) -> Result<(), TryLockError> {
    while let Err(error) = file.try_lock() {
        let TryLockError::WouldBlock = error else { return Err(error) };
        file.try_lock_shared()?;
        file.unlock().map_err(TryLockError::Error)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_run_is_told_who_holds_the_node() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("lock");
        let _held = lock_at(&path, "init").unwrap();
        let refusal = lock_at(&path, "reset").unwrap_err().to_string();
        assert!(refusal.contains(&format!("`init`, process {}", std::process::id())), "{refusal}");
    }

    #[test]
    fn a_probe_refuses_no_run() {
        let probed = tempfile::NamedTempFile::new().unwrap();
        probed.as_file().lock_shared().unwrap();
        std::thread::scope(|scope| {
            let run = scope.spawn(|| lock_at(probed.path(), "init"));
            std::thread::sleep(std::time::Duration::from_millis(20));
            probed.as_file().unlock().unwrap();
            assert!(run.join().unwrap().unwrap().is_some());
        });
    }
}
