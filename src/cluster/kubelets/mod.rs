//! What the cluster keeps about its kubelets, and bringing a node's files in line with it.

mod config_map;
mod serving;
#[cfg(test)]
mod tests;
mod upgrade;

pub use config_map::{
    ORIGIN, download, earlier_settings, permissions, record_cri_socket, stored_text, upload,
};
pub use serving::{waiting_requests, warn_of_approval};
pub use upgrade::upgrade_node;
