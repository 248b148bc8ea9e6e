//! UpgradeConfiguration.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, SmartDefault)]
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
    #[default(true)]
    pub certificate_renewal: bool,
    /// Show what would be done and change nothing.
    #[serde(skip_serializing_if = "is_empty")]
    pub dry_run: bool,
    /// Upgrade the local etcd too.
    #[default(true)]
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
    #[default(true)]
    pub image_pull_serial: bool,
}

/// Settings of `upgrade diff`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct UpgradeDiff {
    /// The version to compare with.
    #[serde(skip_serializing_if = "is_empty")]
    pub kubernetes_version: Option<VersionRequest>,
    /// Unchanged lines shown around each change.
    #[default(3)]
    pub context_lines: usize,
}

/// Settings of `upgrade node`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct UpgradeNode {
    /// Renew the certificates of the upgraded components.
    #[default(true)]
    pub certificate_renewal: bool,
    /// Show what would be done and change nothing.
    #[serde(skip_serializing_if = "is_empty")]
    pub dry_run: bool,
    /// Upgrade the local etcd too.
    #[default(true)]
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
    #[default(true)]
    pub image_pull_serial: bool,
}

/// Settings of `upgrade plan`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, SmartDefault)]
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
    #[default(true)]
    pub etcd_upgrade: bool,
    /// Preflight checks whose failure only warns, or `all`.
    #[serde(skip_serializing_if = "is_empty")]
    pub ignore_preflight_errors: Vec<String>,
    /// Print the cluster's configuration first.
    #[serde(skip_serializing_if = "is_empty")]
    pub print_config: bool,
}
