//! Moving a running cluster to another version.

pub mod etcd_rules;
pub mod manifests;
pub mod skew;
mod survey;

pub use survey::Survey;
