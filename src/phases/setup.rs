//! How far an earlier run has brought this node.

use anyhow::Result;

use crate::io::host::Host;
use crate::node;
use crate::node::preflight::ExpectedState;
use crate::node::record::{InProgress, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setup {
    Fresh,
    /// This operation was begun here. What it left may be replaced.
    Unfinished,
    /// The node is a member of a cluster, whichever tool made it one.
    Finished,
}

impl Setup {
    pub fn of_init(host: &Host) -> Result<Self> {
        Ok(Self::of(host, Record::load(host)?.init_progress().is_some()))
    }

    pub fn of_join(host: &Host) -> Result<Self> {
        Ok(Self::of(host, matches!(Record::load(host)?.in_progress, Some(InProgress::Join))))
    }

    fn of(host: &Host, is_unfinished: bool) -> Self {
        if is_unfinished {
            Self::Unfinished
        } else if node::is_in_use(host) {
            Self::Finished
        } else {
            Self::Fresh
        }
    }

    pub fn expected_state(self) -> ExpectedState {
        if self == Self::Fresh { ExpectedState::Fresh } else { ExpectedState::Ours }
    }
}
