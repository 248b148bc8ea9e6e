//! The lock of an operation on the whole cluster, which stands in for its Lease while there is no API.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{Host, paths};

/// The kernel frees it when this is dropped, or the process dies.
pub struct OperationLock {
    file: File,
}

impl Host {
    pub fn operation_lock(&self) -> Result<OperationLock> {
        let mut options = OpenOptions::new();
        let file =
            options.read(true).write(true).create(true).mode(0o600).open(paths::OPERATION_LOCK);
        Ok(OperationLock {
            file: file.with_context(|| format!("cannot open {}", paths::OPERATION_LOCK))?,
        })
    }
}

impl OperationLock {
    /// Acquires or renews it. If another has it, returns who that is, and when that last renewed it.
    pub fn claim(&self, holder: &str) -> io::Result<Option<(String, Timestamp)>> {
        match self.file.try_lock() {
            Ok(()) => {
                self.file.write_all_at(holder.as_bytes(), 0)?;
                self.file.set_len(holder.len() as u64).map(|()| None)
            }
            Err(TryLockError::WouldBlock) => {
                let renewed = self.file.metadata()?.modified()?.try_into().unwrap_or_default();
                Ok(Some((std::fs::read_to_string(paths::OPERATION_LOCK)?, renewed)))
            }
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}
