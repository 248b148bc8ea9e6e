//! The kubelet's configuration: its defaults, and the files on each node.

mod defaults;
mod flags_file;
mod hand_edits;
mod node_files;
#[cfg(test)]
mod properties;
mod service;
mod settings;
#[cfg(test)]
mod tests;
mod upgrade;

pub use defaults::{ROTATION, client_ca_file, cluster_configuration};
pub use flags_file::{DERIVED_FLAGS, PAUSE_FLAG};
pub use hand_edits::{Baseline, HandEdits};
pub use node_files::{
    FILES, RENDERED_DOCUMENT, RENDERED_FLAGS, Written, health_url, keep_name, live_document,
    patched, read_flags, stored_node, with_node_ip, write_files,
};
pub use service::{
    CURRENT_CERTIFICATE, UNIT, awaits_first_sync, client_certificate_path, log_since,
    own_certificate, restart, rotates_certificates, start_if_stopped, write_credential,
};
pub use settings::SettingsChange;
pub use upgrade::{FileUpgrade, point_at_local_api_server};
