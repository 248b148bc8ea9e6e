//! etcd: its members, their health, and snapshots.

mod client;
mod members;
mod messages;
mod snapshot;

pub use client::Etcd;
pub use members::{MemberHealth, Status};
pub use messages::Member;
