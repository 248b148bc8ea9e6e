//! How far an earlier run has brought this node.

use anyhow::Result;

use crate::host::Host;
use crate::node;
use crate::preflight::Occupancy;
use crate::static_pods::Component;
use crate::workflow::{Operation, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Fresh,
    /// This operation was begun here. What it left may be replaced.
    Unfinished,
    /// The node is a member of a cluster, whichever tool made it one.
    Finished,
}

impl Stage {
    pub fn of(host: &Host, operation: Operation) -> Result<Self> {
        let has_manifests =
            Component::ALL.iter().any(|component| host.exists(component.manifest_path()));
        Ok(if Record::load(host)?.unfinished == Some(operation) {
            Self::Unfinished
        } else if has_manifests || node::has_joined(host) {
            Self::Finished
        } else {
            Self::Fresh
        })
    }

    pub fn occupancy(self) -> Occupancy {
        if self == Self::Fresh { Occupancy::Fresh } else { Occupancy::Ours }
    }
}
