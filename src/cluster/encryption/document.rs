//! An EncryptionConfiguration, as Secrets move to a new key.

use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::io::random;
use crate::report::error::{Code, Failure};

const SECRETS: &str = "secrets";

/// What an API server does with the new key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyUse {
    Reads,
    Writes,
    /// It has no other for Secrets.
    Alone,
}

/// A name is never used twice, since values in etcd name their key.
pub fn new_key_name() -> String {
    jiff::Timestamp::now().strftime("key-%Y%m%dT%H%M%S%3f").to_string()
}

pub fn new_secret() -> Result<String> {
    Ok(BASE64_STANDARD.encode(random::bytes::<32>()?))
}

/// What the values that this key of ours encrypts start with.
pub fn prefix_of(name: &str) -> String {
    format!("k8s:enc:secretbox:v1:{name}:")
}

/// `document` is null where nothing is encrypted. Secrets get a rule of their own, so all other
/// resources keep their keys. secretbox is the one provider that is strong and needs no rotation by count.
pub fn with_key(document: &Value, (name, secret): (&str, &str), key_use: KeyUse) -> Result<Value> {
    let mut rules = document["resources"].as_array().cloned().unwrap_or_default();
    let covers = |rule: &&Value| {
        items(&rule["resources"])
            .iter()
            .any(|it| [SECRETS, "*.", "*.*"].iter().any(|name| it == name))
    };
    let mut providers = rules
        .iter()
        .find(covers)
        .map_or(vec![json!({"identity": {}})], |rule| items(&rule["providers"]));
    if providers.iter().any(|it| it.get("kms").is_some()) {
        let message =
            "a KMS plugin encrypts the Secrets, and its keys are not kubestrap's to replace";
        bail!(Failure::new(Code::Preflight, message).next_step("rotate the key in the KMS"));
    }
    let new = json!({"secretbox": {"keys": [{"name": name, "secret": secret}]}});
    providers.retain(|it| *it != new);
    match key_use {
        KeyUse::Reads => providers.push(new),
        KeyUse::Writes => providers.insert(0, new),
        KeyUse::Alone => providers = vec![new],
    }
    for rule in &mut rules {
        rule["resources"] =
            items(&rule["resources"]).into_iter().filter(|it| it != SECRETS).collect();
    }
    rules.retain(|rule| !items(&rule["resources"]).is_empty());
    rules.insert(0, json!({"resources": [SECRETS], "providers": providers}));
    Ok(
        json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": rules}),
    )
}

fn items(list: &Value) -> Vec<Value> {
    list.as_array().cloned().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::encryption::keys::Keys;

    #[test]
    fn each_stage_reads_what_its_neighbours_write_and_other_resources_keep_their_keys() {
        let theirs = json!({"aescbc": {"keys": [{"name": "a", "secret": "1"}, {"name": "b", "secret": "2"}]}});
        let rule = |resources: &[&str]| json!({"resources": [{"resources": resources, "providers": [theirs]}]});
        for start in [
            Value::Null,
            rule(&["secrets"]),
            rule(&["configmaps", "secrets"]),
            rule(&["*.*"]),
            rule(&["configmaps"]),
        ] {
            let mut before = start.clone();
            for key_use in [KeyUse::Reads, KeyUse::Writes, KeyUse::Alone] {
                let after = with_key(&before, ("new", "3"), key_use).unwrap();
                assert_eq!(with_key(&after, ("new", "3"), key_use).unwrap(), after);
                let [old, new] = [&before, &after].map(|it| Keys::of(it).for_resource(SECRETS));
                assert!(new.contains(&old[0]) && old.contains(&new[0]), "{before} to {after}");
                assert_eq!(
                    Keys::of(&after).for_resource("configmaps"),
                    Keys::of(&start).for_resource("configmaps")
                );
                before = after;
            }
            let prefixes = Keys::of(&before).for_resource(SECRETS).into_iter().map(|it| it.prefix);
            assert_eq!(Vec::from_iter(prefixes), [prefix_of("new")]);
        }
    }

    #[test]
    fn a_kms_is_refused() {
        let document = json!({"resources": [{"resources": ["secrets"], "providers": [{"kms": {"name": "vault"}}]}]});
        assert!(with_key(&document, ("new", "3"), KeyUse::Reads).is_err());
    }
}
