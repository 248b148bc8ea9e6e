//! What an EncryptionConfiguration lets an API server read and write, without its secrets.

use anyhow::{Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

/// The default encrypts nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Keys {
    rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Rule {
    resources: Vec<String>,
    keys: Vec<Key>,
}

/// The default is the provider `identity`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Key {
    /// What the values that it encrypts start with.
    pub prefix: String,
    /// Tells two keys of one name apart. A key is too long to be guessed from it.
    fingerprint: String,
}

impl Keys {
    pub fn of(configuration: &Value) -> Self {
        let rule = |entry: &Value| Rule {
            resources: items(&entry["resources"])
                .filter_map(Value::as_str)
                .map(String::from)
                .collect(),
            keys: items(&entry["providers"]).flat_map(keys_of).collect(),
        };
        Self { rules: items(&configuration["resources"]).map(rule).collect() }
    }

    pub fn resources(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().flat_map(|rule| &rule.resources).map(String::as_str)
    }

    pub fn has_prefix(&self, prefix: &str) -> bool {
        self.rules.iter().flat_map(|rule| &rule.keys).any(|key| key.prefix == prefix)
    }

    /// There is at least one, and the first is the one that it writes with.
    pub fn for_resource(&self, resource: &str) -> Vec<Key> {
        let group = resource.split_once('.').map_or("", |(_, group)| group);
        let covers =
            |name: &String| name == resource || name == "*.*" || *name == format!("*.{group}");
        let mut rules = self.rules.iter().filter(|rule| !rule.keys.is_empty());
        let rule = rules.find(|rule| rule.resources.iter().any(covers));
        rule.map_or(vec![Key::default()], |rule| rule.keys.clone())
    }
}

impl Key {
    pub fn is_identity(&self) -> bool {
        self.prefix.is_empty()
    }
}

/// An API server exits on a secret of another length.
pub fn check_secrets(configuration: &Value) -> Result<()> {
    let providers = items(&configuration["resources"]).flat_map(|it| items(&it["providers"]));
    for (kind, settings) in providers.filter_map(Value::as_object).flatten() {
        let lengths: &[usize] = if kind == "secretbox" { &[32] } else { &[16, 24, 32] };
        for key in items(&settings["keys"]) {
            let text = key["secret"].as_str().unwrap_or_default().replace(['\r', '\n'], "");
            ensure!(
                STANDARD.decode(text).is_ok_and(|secret| lengths.contains(&secret.len())),
                "the {kind} key {} has no valid secret, such as 32 bytes in base64",
                key["name"]
            );
        }
    }
    Ok(())
}

/// Such as "the aescbc key one".
pub fn describe(prefix: &str) -> String {
    match prefix.split(':').collect::<Vec<_>>()[..] {
        [_, _, provider, _, name, ..] => format!("the {provider} key {name}"),
        _ => "the provider identity".to_owned(),
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn keys_of(provider: &Value) -> Vec<Key> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let Some((kind, settings)) = provider.as_object().and_then(|it| it.iter().next()) else {
        return Vec::new();
    };
    let key = |version: &str, entry: &Value| Key {
        prefix: format!("k8s:enc:{kind}:{version}:{}:", text(&entry["name"])),
        fingerprint: hex::encode(&Sha256::digest(text(&entry["secret"]))[..8]),
    };
    match kind.as_str() {
        "identity" => vec![Key::default()],
        "kms" => vec![key(settings["apiVersion"].as_str().unwrap_or("v1"), settings)],
        _ => items(&settings["keys"]).map(|entry| key("v1", entry)).collect(),
    }
}
