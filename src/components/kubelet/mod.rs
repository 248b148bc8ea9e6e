//! The kubelet's configuration: the cluster-wide document, and the files on each node.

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

pub use hand_edits::{Baseline, HandEdits};
pub use node_files::{
    DERIVED_FLAGS, FILES, PAUSE_FLAG, RENDERED_DOCUMENT, RENDERED_FLAGS, health_url, keep_name,
    live_document, patched, read_flags, stored_node, write_files,
};
pub use service::{
    CURRENT_CERTIFICATE, UNIT, awaits_first_sync, client_certificate_path, log_since,
    own_certificate, restart, rotates_certificates, start_if_stopped, write_credential,
};
pub use settings::SettingsChange;
pub use upgrade::{point_at_local_api_server, upgrade_files};
