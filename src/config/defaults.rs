//! The starting points that `config print` shows.

use serde_json::{Map, json};

use super::values::EXAMPLE_TOKEN;
use super::{
    Addon, BootstrapToken, ClusterConfiguration, Document, InitConfiguration, Inventory,
    JoinConfiguration, Kind, ResetConfiguration, Token, UpgradeConfiguration, yaml,
};
use crate::config::release::Version;

/// Scripts replace these with `sed`, so they are the same as kubeadm's.
const EXAMPLE_ADDRESS: &str = "1.2.3.4";
const EXAMPLE_NODE: &str = "node";

/// The text of `config print init-defaults`. People keep the token that they find there.
pub fn init_defaults(token: &Token, version: &Version) -> serde_json::Result<String> {
    let mut init = InitConfiguration::default().to_value()?;
    init["bootstrapTokens"][0]["token"] = token.reveal().into();
    init["bootstrapTokens"][0]["ttl"] = BootstrapToken::DEFAULT_TTL.to_string().into();
    init["localAPIEndpoint"]["advertiseAddress"] = EXAMPLE_ADDRESS.into();
    init["nodeRegistration"]["name"] = EXAMPLE_NODE.into();
    Ok(format!("{}---\n{}", yaml::to_string(&init)?, defaults(Kind::Cluster, version)?))
}

/// One document with its defaults, and with examples where there are none.
pub fn defaults(kind: Kind, version: &Version) -> serde_json::Result<String> {
    match kind {
        Kind::Init => InitConfiguration::default().to_yaml(),
        Kind::Cluster => ClusterConfiguration {
            addons: Some(vec![Addon::CoreDns, Addon::KubeProxy]),
            kubernetes_version: version.clone(),
            ..ClusterConfiguration::default()
        }
        .to_yaml(),
        Kind::Join => {
            let mut join = JoinConfiguration::default().to_value()?;
            join["discovery"] = json!({
                "bootstrapToken": {
                    "apiServerEndpoint": "kube-apiserver:6443",
                    "token": EXAMPLE_TOKEN,
                    "caCertHashes": [format!("sha256:{}", "0".repeat(64))]
                },
                "tlsBootstrapToken": EXAMPLE_TOKEN
            });
            yaml::to_string(&join)
        }
        Kind::Reset => ResetConfiguration::default().to_yaml(),
        Kind::Upgrade => UpgradeConfiguration::default().to_yaml(),
        Kind::Inventory => Inventory::default().to_yaml(),
        // Their defaults are added when they are rendered for a cluster.
        Kind::Kubelet | Kind::KubeProxy => yaml::to_string(&kind.document(Map::new())),
    }
}
