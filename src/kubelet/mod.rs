//! The kubelet's configuration: the cluster-wide document, and the files on each node.

mod cluster_wide;
mod flags_file;
mod node_files;
#[cfg(test)]
mod properties;
mod service;
#[cfg(test)]
mod tests;
mod upgrade;

pub use cluster_wide::{
    ORIGIN, client_ca_file, cluster_configuration, download, record_cri_socket, stored_text, upload,
};
pub use node_files::{DERIVED_FLAGS, health_url, patched, stored_node, write_files};
pub use service::{UNIT, client_certificate_path, log_since, restart, start_if_stopped};
pub use upgrade::{point_at_local_api_server, upgrade_files};
