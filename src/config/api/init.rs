//! InitConfiguration.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{ApiEndpoint, NodeRegistration, Patches, Timeouts, is_empty};
use crate::config::{CertificateKey, Duration, Token};

/// Settings of the first control-plane node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct InitConfiguration {
    /// The tokens that nodes may join with. By default, one random token valid for 24 hours.
    #[default(vec![BootstrapToken::default()])]
    pub bootstrap_tokens: Vec<BootstrapToken>,
    /// Show what would be done and change nothing.
    #[serde(skip_serializing_if = "is_empty")]
    pub dry_run: bool,
    pub node_registration: NodeRegistration,
    #[serde(rename = "localAPIEndpoint")]
    pub local_api_endpoint: ApiEndpoint,
    /// The key that encrypts the uploaded certificates: 64 hexadecimal digits. Random by default.
    #[serde(skip_serializing_if = "is_empty")]
    pub certificate_key: Option<CertificateKey>,
    /// Phases to leave out.
    #[serde(skip_serializing_if = "is_empty")]
    pub skip_phases: Vec<String>,
    #[serde(skip_serializing_if = "is_empty")]
    pub patches: Patches,
    pub timeouts: Timeouts,
}

/// A token to create in the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct BootstrapToken {
    /// The token, as in `abcdef.0123456789abcdef`. Random by default.
    #[serde(skip_serializing_if = "is_empty")]
    pub token: Option<Token>,
    /// A note on what it is for.
    #[serde(skip_serializing_if = "is_empty")]
    pub description: String,
    /// How long it is valid; `0` is for ever. 24 hours unless `expires` is given.
    #[serde(skip_serializing_if = "is_empty")]
    pub ttl: Option<Duration>,
    /// When it stops being valid, in place of `ttl`.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    #[serde(skip_serializing_if = "is_empty")]
    pub expires: Option<Timestamp>,
    /// What it may be used for.
    #[schemars(extend("items" = {"type": "string", "enum": BootstrapToken::USAGES}))]
    #[default(Self::USAGES.map(String::from).into())]
    pub usages: Vec<String>,
    /// The groups its bearer belongs to, each starting with `system:bootstrappers:`.
    #[default(vec![Self::DEFAULT_GROUP.to_owned()])]
    pub groups: Vec<String>,
}

impl BootstrapToken {
    pub const DEFAULT_GROUP: &str = "system:bootstrappers:kubeadm:default-node-token";
    pub const DEFAULT_TTL: Duration = Duration::from_hours(24);
    pub const USAGES: [&str; 2] = ["signing", "authentication"];

    /// When a token created at `now` expires, if ever.
    pub fn expiry(&self, now: Timestamp) -> Option<Timestamp> {
        let ttl = Some(self.ttl.unwrap_or(Self::DEFAULT_TTL)).filter(|ttl| !ttl.is_zero());
        self.expires.or(ttl.map(|ttl| now.checked_add(ttl.to_std()).unwrap_or(Timestamp::MAX)))
    }
}
