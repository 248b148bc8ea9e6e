//! What lives in the API: addons, tokens, stored configuration, Nodes and their versions.

pub mod access;
pub mod addon_changes;
pub mod addon_status;
pub mod addons;
pub mod config_maps;
pub mod discovery;
pub mod encryption;
pub mod kubelets;
mod lease;
pub mod live_config;
pub mod moved_node;
pub mod nodes;
pub mod operation;
pub mod operation_lease;
pub mod rbac;
pub mod shared_certificates;
pub mod stored_config;
pub mod tokens;
pub mod versions;
pub mod workloads;
