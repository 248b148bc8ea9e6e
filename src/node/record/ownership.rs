//! Whether a record belongs to the node as it is now.

use std::path::Path;

use anyhow::Result;

use super::Record;
use crate::config::CaPin;
use crate::io::host::{Host, paths};
use crate::node;
use crate::pki::Certificate;

#[derive(Debug, PartialEq)]
pub(super) enum Owner {
    ThisNode,
    /// The node was reset by kubeadm since.
    EarlierCluster,
    Unknown,
}

/// How something on the node compares with what the record says of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Comparison {
    Same,
    Different,
    /// Or damaged.
    Missing,
    NotRecorded,
}

pub(super) struct Evidence {
    pub node_id: Comparison,
    pub ca: Comparison,
    pub node_is_in_use: bool,
}

impl Evidence {
    pub fn gather(host: &Host, record: &Record) -> Result<Self> {
        let id =
            host.read(paths::NODE_ID)?.map(|it| String::from_utf8_lossy(&it).trim().to_owned());
        Ok(Self {
            node_id: compare(record.node_id.as_slice(), id.as_slice()),
            ca: compare(&record.ca_pins, &pins_on_disk(host, &record.ca_file)?),
            node_is_in_use: node::is_in_use(host),
        })
    }

    pub fn owner(&self) -> Owner {
        use Comparison::{Different, Missing, NotRecorded, Same};
        match (self.node_id, self.ca) {
            (Same, _) | (_, Same) | (NotRecorded, NotRecorded) => Owner::ThisNode,
            _ if !self.node_is_in_use => Owner::EarlierCluster,
            // Format 1 has no id, and a reset would not have left the node in use.
            (NotRecorded, Missing) => Owner::ThisNode,
            (Missing, Different | NotRecorded) => Owner::EarlierCluster,
            _ => Owner::Unknown,
        }
    }
}

fn compare<T: PartialEq>(recorded: &[T], found: &[T]) -> Comparison {
    if recorded.is_empty() {
        Comparison::NotRecorded
    } else if found.is_empty() {
        Comparison::Missing
    } else if found.iter().any(|it| recorded.contains(it)) {
        Comparison::Same
    } else {
        Comparison::Different
    }
}

pub(super) fn pins_on_disk(host: &Host, ca_file: &Path) -> Result<Vec<CaPin>> {
    Ok(Certificate::pins(&host.read(ca_file)?.unwrap_or_default()))
}
