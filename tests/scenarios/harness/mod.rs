//! Boots lab hosts, runs commands on them and asserts on the outcome.
//!
//! Everything here panics on failure, which fails the scenario and keeps the hosts' logs.

pub mod addons;
mod balanced;
mod cluster;
mod config;
mod doctor;
mod faults;
mod fleet;
mod host;
mod job;
mod lab;
mod lease;
mod lockstep;
pub mod outcome;
pub mod registry;
mod spec;
mod upgrade;
mod wait;

pub use config::ClusterConfig;
pub use fleet::{AS_OPERATOR, Fleet, VIRTUAL_IP};
pub use host::Host;
pub use lab::Lab;
pub use spec::{HostSpec, Kubernetes, Network};
pub use wait::{TIMEOUT, eventually};
