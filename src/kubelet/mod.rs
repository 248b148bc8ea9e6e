//! The kubelet's configuration: the cluster-wide document, and the files on each node.

mod cluster_wide;
mod flags_file;
mod node_files;
#[cfg(test)]
mod tests;

pub use cluster_wide::{
    ORIGIN, client_ca_file, cluster_configuration, download, record_cri_socket, stored_text, upload,
};
pub use node_files::{StoredNode, health_url, stored_node, write_files};
