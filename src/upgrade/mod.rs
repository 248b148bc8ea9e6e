//! Moving a running cluster to another version.

pub mod manifests;
