//! Running a transaction: back up, take its steps in order, and on failure undo them.

mod abandon;
mod backup;
mod data;
mod effects;
pub mod etcd_guard;
mod executor;
mod lease;
pub mod manifests;
mod rollback;
mod static_pod_replacer;
mod this_node;

pub use abandon::abandon;
pub use backup::Backup;
pub use effects::Effects;
pub use executor::{Executor, RAISE_QUOTA};
pub use lease::LeaseHolder;
pub use this_node::ThisNode;

pub type Rollout = Executor<ThisNode>;
