//! What the cluster keeps about its kubelets, and bringing a node's files in line with it.

pub mod config_map;
mod serving;

pub use config_map::{
    ORIGIN, client_ca_file, cluster_configuration, download, earlier_settings, permissions,
    record_cri_socket, stored_text, upload,
};
pub use serving::{waiting_requests, warn_of_approval};
