//! ResetConfiguration.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{DEFAULT_CERTIFICATES_DIR, Timeouts, is_empty};
use crate::config::CriSocket;

/// Settings for taking a node out of its cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct ResetConfiguration {
    /// Also empty `/etc/kubernetes/tmp`, where backups are kept.
    #[serde(skip_serializing_if = "is_empty")]
    pub cleanup_tmp_dir: bool,
    /// The directory of certificates to empty.
    #[default(DEFAULT_CERTIFICATES_DIR.into())]
    pub certificates_dir: PathBuf,
    /// The container runtime's socket. By default, the one found on the host.
    pub cri_socket: CriSocket,
    /// Show what would be done and change nothing.
    #[serde(skip_serializing_if = "is_empty")]
    pub dry_run: bool,
    /// Do not ask first.
    #[serde(skip_serializing_if = "is_empty")]
    pub force: bool,
    /// Preflight checks whose failure only warns, or `all`.
    #[serde(skip_serializing_if = "is_empty")]
    pub ignore_preflight_errors: Vec<String>,
    /// Phases to leave out.
    #[serde(skip_serializing_if = "is_empty")]
    pub skip_phases: Vec<String>,
    /// Flags of umount2(2) for the kubelet's mounts.
    #[schemars(extend("items" = {"type": "string", "enum": ["MNT_FORCE", "MNT_DETACH", "MNT_EXPIRE", "UMOUNT_NOFOLLOW"]}))]
    #[serde(skip_serializing_if = "is_empty")]
    pub unmount_flags: Vec<String>,
    pub timeouts: Timeouts,
}
