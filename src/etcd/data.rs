//! What a member's data directory tells while its etcd does not answer.

use std::fs::File;
use std::io::Read;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use prost::Message;
use serde::Deserialize;

use super::messages::KeyValue;
use super::{Member, Peer, bolt};
use crate::io::host::Host;

/// Within the data directory. It is all that etcd makes there.
pub const MEMBER_DIRECTORY: &str = "member";
/// Within the data directory, which may be a file system of its own: data on its way in or out.
pub const STAGING_DIRECTORY: &str = "kubestrap-restore";
const METADATA_RECORD: i64 = 1;

pub(super) struct StoredData {
    pub member_id: u64,
    pub cluster_id: u64,
    /// As of the member's last commit. Empty if its database cannot be read.
    pub members: Vec<Member>,
}

pub fn has_data(host: &Host, directory: &Path) -> bool {
    host.exists(directory.join(MEMBER_DIRECTORY))
}

/// The data directory that a restore makes, before its member moves into `directory`.
pub fn staged_data(directory: &Path) -> PathBuf {
    directory.join(STAGING_DIRECTORY).join("data")
}

pub fn database(directory: &Path) -> PathBuf {
    directory.join(MEMBER_DIRECTORY).join("snap/db")
}

/// Whether the database holds some version of `key`.
pub fn holds_key(host: &Host, directory: &Path, key: &str) -> Result<bool> {
    let mut stop_at_key = |_: &[u8], value: &[u8]| {
        let is_found = KeyValue::decode(value).is_ok_and(|entry| entry.key == key.as_bytes());
        if is_found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    bolt::walk(&host.open(&database(directory))?, "key", &mut stop_at_key)
}

/// Of a database or snapshot. Each entry's key starts with its revision.
pub fn newest_revision(database: &File) -> Result<u64> {
    let mut newest = 0;
    bolt::walk(database, "key", &mut |key, _| {
        newest = key.first_chunk().map_or(newest, |bytes| u64::from_be_bytes(*bytes).max(newest));
        ControlFlow::Continue(())
    })
    .context("the snapshot is damaged")?;
    Ok(newest)
}

impl StoredData {
    /// `None` if there is no data, or if it does not say whose it is.
    pub fn read(host: &Host, directory: &Path) -> Option<Self> {
        let logs = host.list(directory.join(MEMBER_DIRECTORY).join("wal")).ok()?;
        let log = logs.iter().rfind(|path| path.extension().is_some_and(|it| it == "wal"))?;
        let mut start = [0; 256];
        host.open(log).ok()?.read_exact(&mut start).ok()?;
        let Metadata { member_id, cluster_id } = metadata(&start)?;
        let members = members(host, directory).unwrap_or_else(|error| {
            host.events().detail(format!("cannot read etcd's members from its data: {error:#}"));
            Vec::new()
        });
        Some(Self { member_id, cluster_id, members })
    }
}

/// Each file of the write-ahead log starts with a checksum and then the metadata. A record follows
/// its length, of which the top byte tells the padding.
fn metadata(mut log: &[u8]) -> Option<Metadata> {
    for _ in 0..2 {
        let (frame, rest) = log.split_first_chunk::<8>()?;
        let length = usize::try_from(u64::from_le_bytes(*frame) << 8 >> 8).ok()?;
        let record = LogRecord::decode(rest.get(..length)?).ok()?;
        if record.kind == METADATA_RECORD {
            return Metadata::decode(&record.data[..]).ok().filter(|it| it.member_id != 0);
        }
        log = rest.get(length + usize::from(frame[7] & 7)..)?;
    }
    None
}

/// Each counts as a voter: before 3.5.20, etcd does not store a promotion here.
fn members(host: &Host, directory: &Path) -> Result<Vec<Member>> {
    let mut entries = Vec::new();
    bolt::walk(&host.open(&database(directory))?, "members", &mut |_, value| {
        entries.push(serde_json::from_slice::<StoredMember>(value));
        ControlFlow::Continue(())
    })?;
    let member = |entry: serde_json::Result<StoredMember>| {
        let StoredMember { id, name, peer_urls, client_urls } =
            entry.context("an entry is damaged")?;
        let guessed = Member::from(Peer { name, urls: peer_urls });
        Ok(Member {
            id,
            client_urls: client_urls.unwrap_or(guessed.client_urls.clone()),
            ..guessed
        })
    };
    entries.into_iter().map(member).collect()
}

#[derive(Deserialize)]
struct StoredMember {
    id: u64,
    #[serde(default)]
    name: String,
    #[serde(rename = "peerURLs")]
    peer_urls: Vec<String>,
    #[serde(rename = "clientURLs")]
    client_urls: Option<Vec<String>>,
}

#[derive(Message)]
struct LogRecord {
    #[prost(int64, tag = "1")]
    kind: i64,
    #[prost(bytes = "vec", tag = "3")]
    data: Vec<u8>,
}

#[derive(Message, PartialEq)]
struct Metadata {
    #[prost(uint64, tag = "1")]
    member_id: u64,
    #[prost(uint64, tag = "2")]
    cluster_id: u64,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn frame(kind: i64, data: Vec<u8>) -> Vec<u8> {
        let record = LogRecord { kind, data }.encode_to_vec();
        let padding = (8 - record.len() % 8) % 8;
        let mark = if padding == 0 { 0 } else { (0x80 | padding as u64) << 56 };
        [&(record.len() as u64 | mark).to_le_bytes()[..], &record, &vec![0; padding]].concat()
    }

    proptest! {
        #![proptest_config(crate::config::seeded::cases(300))]

        #[test]
        fn the_ids_are_found_in_a_whole_log_and_never_in_half_a_record(
            member_id in 1..u64::MAX, cluster_id: u64, length in 0..26usize,
        ) {
            let ids = Metadata { member_id, cluster_id };
            let log = [frame(4, Vec::new()), frame(METADATA_RECORD, ids.encode_to_vec())].concat();
            prop_assert_eq!(metadata(&log), Some(ids));
            prop_assert_eq!(metadata(&log[..length]), None);
        }
    }
}
