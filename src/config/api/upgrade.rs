//! UpgradeConfiguration.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Patches, Timeouts, is_empty};
use crate::config::{PullPolicy, VersionRequest};

/// Settings of the `upgrade` commands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct UpgradeConfiguration {
    pub apply: UpgradeApply,
    pub diff: UpgradeDiff,
    pub node: UpgradeNode,
    pub plan: UpgradePlan,
    pub timeouts: Timeouts,
}

/// Settings of `upgrade apply`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct UpgradeApply {
    /// The version to move to.
    #[serde(skip_serializing_if = "is_empty")]
    pub kubernetes_version: Option<VersionRequest>,
    /// Accept an alpha, beta or release candidate.
    #[serde(skip_serializing_if = "is_empty")]
    pub allow_experimental_upgrades: bool,
    /// Accept a release candidate.
    #[serde(rename = "allowRCUpgrades", skip_serializing_if = "is_empty")]
    pub allow_rc_upgrades: bool,
    /// Renew the certificates of the upgraded components.
    pub certificate_renewal: bool,
    /// Show what would be done and change nothing.
    #[serde(skip_serializing_if = "is_empty")]
    pub dry_run: bool,
    /// Upgrade the local etcd too.
    pub etcd_upgrade: bool,
    /// Do not ask first.
    #[serde(skip_serializing_if = "is_empty")]
    pub force_upgrade: bool,
    /// Preflight checks whose failure only warns, or `all`.
    #[serde(skip_serializing_if = "is_empty")]
    pub ignore_preflight_errors: Vec<String>,
    #[serde(skip_serializing_if = "is_empty")]
    pub patches: Patches,
    /// Print the cluster's configuration first.
    #[serde(skip_serializing_if = "is_empty")]
    pub print_config: bool,
    /// Phases to leave out.
    #[serde(skip_serializing_if = "is_empty")]
    pub skip_phases: Vec<String>,
    /// Whether images are pulled before they are needed.
    pub image_pull_policy: PullPolicy,
    /// Pull one image at a time.
    pub image_pull_serial: bool,
}

impl Default for UpgradeApply {
    fn default() -> Self {
        Self {
            kubernetes_version: None,
            allow_experimental_upgrades: false,
            allow_rc_upgrades: false,
            certificate_renewal: true,
            dry_run: false,
            etcd_upgrade: true,
            force_upgrade: false,
            ignore_preflight_errors: Vec::new(),
            patches: Patches::default(),
            print_config: false,
            skip_phases: Vec::new(),
            image_pull_policy: PullPolicy::default(),
            image_pull_serial: true,
        }
    }
}

/// Settings of `upgrade diff`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct UpgradeDiff {
    /// The version to compare with.
    #[serde(skip_serializing_if = "is_empty")]
    pub kubernetes_version: Option<VersionRequest>,
    /// Unchanged lines shown around each change.
    pub context_lines: usize,
}

impl Default for UpgradeDiff {
    fn default() -> Self {
        Self { kubernetes_version: None, context_lines: 3 }
    }
}

/// Settings of `upgrade node`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct UpgradeNode {
    /// Renew the certificates of the upgraded components.
    pub certificate_renewal: bool,
    /// Show what would be done and change nothing.
    #[serde(skip_serializing_if = "is_empty")]
    pub dry_run: bool,
    /// Upgrade the local etcd too.
    pub etcd_upgrade: bool,
    /// Preflight checks whose failure only warns, or `all`.
    #[serde(skip_serializing_if = "is_empty")]
    pub ignore_preflight_errors: Vec<String>,
    /// Phases to leave out.
    #[serde(skip_serializing_if = "is_empty")]
    pub skip_phases: Vec<String>,
    #[serde(skip_serializing_if = "is_empty")]
    pub patches: Patches,
    /// Whether images are pulled before they are needed.
    pub image_pull_policy: PullPolicy,
    /// Pull one image at a time.
    pub image_pull_serial: bool,
}

impl Default for UpgradeNode {
    fn default() -> Self {
        Self {
            certificate_renewal: true,
            dry_run: false,
            etcd_upgrade: true,
            ignore_preflight_errors: Vec::new(),
            skip_phases: Vec::new(),
            patches: Patches::default(),
            image_pull_policy: PullPolicy::default(),
            image_pull_serial: true,
        }
    }
}

/// Settings of `upgrade plan`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct UpgradePlan {
    /// The version to plan for.
    #[serde(skip_serializing_if = "is_empty")]
    pub kubernetes_version: Option<VersionRequest>,
    /// Accept an alpha, beta or release candidate.
    #[serde(skip_serializing_if = "is_empty")]
    pub allow_experimental_upgrades: bool,
    /// Accept a release candidate.
    #[serde(rename = "allowRCUpgrades", skip_serializing_if = "is_empty")]
    pub allow_rc_upgrades: bool,
    /// Planning changes nothing, with or without this.
    #[serde(skip_serializing_if = "is_empty")]
    pub dry_run: bool,
    /// Plan for the local etcd too.
    pub etcd_upgrade: bool,
    /// Preflight checks whose failure only warns, or `all`.
    #[serde(skip_serializing_if = "is_empty")]
    pub ignore_preflight_errors: Vec<String>,
    /// Print the cluster's configuration first.
    #[serde(skip_serializing_if = "is_empty")]
    pub print_config: bool,
}

impl Default for UpgradePlan {
    fn default() -> Self {
        Self {
            kubernetes_version: None,
            allow_experimental_upgrades: false,
            allow_rc_upgrades: false,
            dry_run: false,
            etcd_upgrade: true,
            ignore_preflight_errors: Vec::new(),
            print_config: false,
        }
    }
}
