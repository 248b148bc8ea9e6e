//! etcd: its members, their health, and snapshots.

mod client;
mod local;
mod members;
mod membership;
mod messages;
mod quorum;
mod snapshot;

pub use client::Etcd;
pub use local::{has_data, stop};
pub use members::MemberHealth;
#[cfg(test)]
pub use members::Status;
pub use membership::{ailing_voters, announced_urls};
pub use messages::Member;
pub use quorum::{SHORT_OUTAGE, require_quorum};
