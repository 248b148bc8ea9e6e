//! The file that `etcd snapshot` writes: a plain tar archive.
//!
//! Format 1, in order: `FORMAT` holds `1`; `index.json` is an [`Index`]; `configuration.yaml` is what
//! `config view` printed; `files/` mirrors absolute paths; `etcd.snapshot` is what etcd's snapshot call returned; and
//! `SHA256SUMS` covers all of these.

mod contents;
mod read;
pub mod sealed;
pub mod series;
#[cfg(test)]
mod tests;
mod write;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

pub use contents::{directory_modes, mode_to_restore, node_files};
pub use read::{Archive, SavedFile};
pub use write::Writer;

use crate::components::patches::Patches;
use crate::etcd::Peer;

const FORMAT: (&str, &str) = ("FORMAT", "1\n");
const INDEX: &str = "index.json";
const CONFIGURATION: &str = "configuration.yaml";
const FILES: &str = "files";
const SNAPSHOT: &str = "etcd.snapshot";
const SUMS: &str = "SHA256SUMS";
/// Everything but the snapshot is read into memory.
const MOST_SMALL_BYTES: u64 = 12 << 20;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    pub taken: Timestamp,
    pub node: String,
    /// etcd's, just before the snapshot.
    pub revision: u64,
    pub members: Vec<Peer>,
    /// Of the directories that the files lie in. An archive from before these were noted has none.
    #[serde(default)]
    pub directory_modes: BTreeMap<PathBuf, u32>,
    /// These three are from the node's record.
    pub patches: Patches,
    pub rendered_manifests: BTreeMap<String, Value>,
    pub recorded_configuration: Option<String>,
}

/// Passes bytes on, and gives their line of `SHA256SUMS`.
struct Summing<W>(W, Sha256);

impl<W> Summing<W> {
    fn new(out: W) -> Self {
        Self(out, Sha256::new())
    }

    fn line(self, name: &str) -> String {
        format!("{}  {name}\n", hex::encode(self.1.finalize()))
    }
}

impl<W: Write> Write for Summing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.0.write(bytes)?;
        self.1.update(&bytes[..length]);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
