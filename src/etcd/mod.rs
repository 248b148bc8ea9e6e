//! etcd: its members, what may be done to them, and its data.

mod alarms;
mod bolt;
mod changes;
mod client;
mod connections;
mod data;
mod decisions;
mod external;
mod local;
mod member_list;
mod membership;
mod messages;
mod observe;
mod peers;
mod quorum;
mod restore;
mod snapshot;
mod stored_values;

pub use alarms::is_full;
pub use changes::announced_urls;
pub use client::Etcd;
pub use data::{
    MEMBER_DIRECTORY, STAGING_DIRECTORY, database, has_data, holds_key, newest_revision,
    staged_data,
};
pub use decisions::{Leaving, Request, Verdict};
pub use local::stop;
pub use member_list::MemberList;
pub use membership::{MemberState, Membership, NO_SPACE, Probe};
#[cfg(test)]
pub use membership::{Source, Status};
pub use messages::Member;
pub use peers::{Credentials, Peer};
pub use quorum::{RECOVER_MEMBER, SHORT_OUTAGE, await_own_member, require_quorum};
pub use restore::{Rebuild, restore_image};
pub use snapshot::require_space;
