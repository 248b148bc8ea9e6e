//! etcd: its members, their health, and snapshots.

mod client;
mod local;
mod members;
mod membership;
mod messages;
mod peers;
mod quorum;
mod restore;
mod snapshot;
mod standing;

pub use client::Etcd;
pub use local::{has_data, stop};
pub use members::MemberHealth;
pub use membership::{ailing_voters, announced_urls};
pub use messages::Member;
pub use peers::{Peer, PeerAccess};
pub use quorum::{SHORT_OUTAGE, require_quorum};
pub use restore::Rebuild;
pub use standing::{Standing, standing};
