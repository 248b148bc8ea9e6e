//! Moving a running cluster to another version. Its merge serves other changes too.

pub mod etcd_guard;
pub mod etcd_rules;
pub mod manifests;
pub mod plan;
pub mod skew;
mod survey;

pub use survey::Survey;
