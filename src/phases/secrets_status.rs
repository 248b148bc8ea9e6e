//! `secrets status`: which keys the Secrets in etcd are encrypted with, and which the API servers have.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::access;
use crate::cluster::encryption::{self, Keys, StoredSecrets};
use crate::cluster::operation::{Operation, OperationStatus};
use crate::components::static_pods::{self, Component};
use crate::config::Timeouts;
use crate::io::host::Host;
use crate::node;
use crate::report::result::CommandResult;
use crate::report::table::table;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SecretsStatus {
    /// Whether every Secret in etcd is encrypted, and this API server writes so.
    encrypted: bool,
    /// This API server's, the one that it writes with first; then any other that a Secret needs.
    keys: Vec<KeyStatus>,
    servers: Vec<Server>,
    operation: Option<OperationStatus>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct KeyStatus {
    /// Its provider and its name, such as `secretbox:key-1`, or `identity` for plain text.
    name: String,
    /// How many in etcd are written with it.
    secrets: u64,
    /// Whether this API server has it.
    known: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Server {
    node: String,
    /// Those that kubestrap last started it with, the one that it writes with first. Null if someone else has set them.
    keys: Option<Vec<String>>,
}

pub async fn observe(host: &Host) -> Result<SecretsStatus> {
    node::require_control_plane(
        host,
        "run this as root on one, or pass --config with an Inventory",
    )?;
    let own = encryption::keys_of(
        host,
        &static_pods::read(host, Component::ApiServer)?.unwrap_or_default(),
    )?;
    let mut counts = StoredSecrets::of_this_control_plane(host)?.count().await?;
    let (own, mut keys) = (own.for_resource("secrets"), Vec::new());
    let encrypted = !own[0].is_identity() && !counts.contains_key("");
    for key in own {
        keys.push(KeyStatus {
            name: name_of(&key.prefix),
            secrets: counts.remove(&key.prefix).unwrap_or(0),
            known: true,
        });
    }
    keys.extend(counts.into_iter().map(|(prefix, secrets)| KeyStatus {
        name: name_of(&prefix),
        secrets,
        known: false,
    }));

    let names =
        |keys: Keys| keys.for_resource("secrets").iter().map(|it| name_of(&it.prefix)).collect();
    let servers = encryption::ask_peers(host, true)
        .await?
        .into_iter()
        .map(|(node, keys)| Server { node, keys: keys.map(names) });
    let api = host
        .connect(&access::kubeconfig(host, None)?, Timeouts::default().kubernetes_api_call)
        .await?;
    Ok(SecretsStatus {
        encrypted,
        keys,
        servers: servers.collect(),
        operation: Operation::read(&api).await?.map(|it| it.status()),
    })
}

fn name_of(prefix: &str) -> String {
    match prefix.split(':').collect::<Vec<_>>()[..] {
        [_, _, provider, _, name, ..] => format!("{provider}:{name}"),
        _ => "identity".to_owned(),
    }
}

impl CommandResult for SecretsStatus {
    fn text(&self) -> Option<String> {
        let keys = self.keys.iter().enumerate().map(|(place, key)| {
            let usage = if !key.known {
                "missing"
            } else if place == 0 {
                "writes"
            } else {
                "reads"
            };
            [key.name.clone(), usage.to_owned(), key.secrets.to_string()]
        });
        let servers = self.servers.iter().map(|it| {
            [it.node.clone(), it.keys.as_ref().map_or("unknown".to_owned(), |keys| keys.join(", "))]
        });
        let verdict = match &self.operation {
            Some(operation) => format!("{}.", operation.line()),
            None if self.encrypted => "Every Secret is encrypted.".to_owned(),
            None => {
                "Secrets are in plain text; `kubestrap secrets encrypt` changes that.".to_owned()
            }
        };
        Some(format!(
            "{}\n{}\n{verdict}",
            table(["KEY", "USE", "SECRETS"], keys),
            table(["API SERVER", "KEYS"], servers)
        ))
    }
}
