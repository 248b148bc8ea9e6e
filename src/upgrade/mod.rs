//! Moving a running cluster to another version. Its backup, merge and swap serve other changes too.

mod backup;
pub mod etcd_guard;
pub mod etcd_rules;
pub mod manifests;
pub mod plan;
pub mod skew;
mod survey;
mod swap;

pub use backup::Backup;
pub use survey::Survey;
pub use swap::Swapper;
