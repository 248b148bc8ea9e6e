//! Saving etcd's database. It arrives in parts, followed by its SHA-256.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};
use tonic::Request;

use super::Etcd;
use super::messages::SnapshotPart;
use crate::io::grpc;
use crate::io::host::{FileMode, Host};
use crate::report::error::{Code, Failure};

const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const DIGEST_BYTES: usize = 32;

/// Left free beyond the snapshot, since etcd is often on the same disk.
const SPARE_BYTES: u64 = 256 << 20;

/// Fails unless `directory` has room for a snapshot of this size.
pub fn require_space(host: &Host, bytes: u64, directory: &Path) -> Result<()> {
    let (needed, free) = (bytes + SPARE_BYTES, host.space(directory)?.free_bytes);
    if free >= needed {
        return Ok(());
    }
    let message = format!(
        "a snapshot of etcd needs {} MiB in {}, which has {} MiB free",
        needed >> 20,
        directory.display(),
        free >> 20
    );
    bail!(
        Failure::new(Code::Preflight, message)
            .next_step("free some space, old backups there first")
    )
}

impl Etcd {
    /// Writes a file that `etcdutl snapshot restore` takes.
    pub async fn save_snapshot(&self, host: &Host, path: &Path) -> Result<()> {
        let mut staged = host.stage(path, FileMode::Private)?;
        host.events().interrupt().or_cancel(self.snapshot(&mut staged.file)).await?;
        staged.commit()
    }

    /// Fails if what arrived does not match etcd's own checksum.
    pub async fn snapshot(&self, out: &mut impl Write) -> Result<()> {
        let url = self.seeds.first().context("etcd has no client URL")?;
        let failed = || format!("cannot take a snapshot of etcd at {url}");
        let (method, request) = ("/etcdserverpb.Maintenance/Snapshot", futures::stream::iter([()]));
        let parts =
            grpc::stream(&self.channel(url)?, method, Request::new(request), LONGEST_SILENCE).await;
        let (mut parts, mut check) = (parts.with_context(failed)?, Check::default());
        while let Some(SnapshotPart { blob }) =
            grpc::next(&mut parts, LONGEST_SILENCE).await.with_context(failed)?
        {
            out.write_all(&blob).context("cannot write etcd's snapshot")?;
            check.feed(&blob);
        }
        check.finish().with_context(failed).map(drop)
    }
}

/// Hashes all but the last bytes seen, which may turn out to be the digest.
#[derive(Default)]
struct Check {
    hash: Sha256,
    tail: Vec<u8>,
    size: u64,
}

impl Check {
    fn feed(&mut self, bytes: &[u8]) {
        self.size += bytes.len() as u64;
        self.tail.extend(bytes);
        let settled = self.tail.len().saturating_sub(DIGEST_BYTES);
        self.hash.update(self.tail.drain(..settled));
    }

    fn finish(self) -> Result<u64> {
        ensure!(self.hash.finalize()[..] == self.tail, "what arrived does not match its checksum");
        Ok(self.size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_undamaged_snapshot_passes_however_it_is_cut() {
        let verdict = |bytes: &[u8], part| {
            let mut check = Check::default();
            bytes.chunks(part).for_each(|chunk| check.feed(chunk));
            check.finish().ok()
        };
        let mut snapshot = vec![7; 100];
        snapshot.extend(Sha256::digest(&snapshot));
        for part in [1, 31, 100, 500] {
            assert_eq!(verdict(&snapshot, part), Some(132));
            assert_eq!(verdict(&snapshot[..131], part), None);
            assert_eq!(verdict(&snapshot[1..], part), None);
        }
        assert_eq!(verdict(&[], 1), None);
    }
}
