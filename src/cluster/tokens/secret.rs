//! A token as the cluster stores it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;

use crate::config::{BootstrapToken, Token};
use crate::io::kube::{SYSTEM, meta};

pub(super) const SECRET_TYPE: &str = "bootstrap.kubernetes.io/token";
const USAGE_PREFIX: &str = "usage-bootstrap-";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredToken {
    pub token: Token,
    pub description: String,
    /// `None` is never.
    pub expires: Option<Timestamp>,
    /// Sorted, as are the groups.
    pub usages: Vec<String>,
    pub groups: Vec<String>,
}

impl StoredToken {
    /// The token that `request` asks for at `now`, a random one if it names none.
    pub(super) fn new(request: &BootstrapToken, now: Timestamp) -> Result<Self> {
        let whole_seconds = |time: Timestamp| Timestamp::from_second(time.as_second());
        Ok(Self {
            token: request.token.clone().map_or_else(super::generate, Ok)?,
            description: request.description.clone(),
            expires: request.expiry(now).map(whole_seconds).transpose()?,
            usages: sorted(&request.usages),
            groups: sorted(&request.groups),
        })
    }

    /// Whether cluster-info should carry its signature.
    pub fn signs(&self) -> bool {
        self.usages.iter().any(|usage| usage == "signing") && !self.has_expired(Timestamp::now())
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }

    pub(super) fn to_secret(&self) -> Secret {
        let fields = [
            ("token-id", self.token.id().to_owned()),
            ("token-secret", self.token.secret().to_owned()),
            ("description", self.description.clone()),
            ("expiration", self.expires.map(|time| time.to_string()).unwrap_or_default()),
            ("auth-extra-groups", self.groups.join(",")),
        ];
        let usages =
            self.usages.iter().map(|name| (format!("{USAGE_PREFIX}{name}"), "true".into()));
        let data = (fields.into_iter().map(|(key, value)| (key.to_owned(), value)).chain(usages))
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| (key, ByteString(value.into_bytes())));
        Secret {
            metadata: meta(SYSTEM, &secret_name(self.token.id())),
            type_: Some(SECRET_TYPE.to_owned()),
            data: Some(data.collect()),
            ..Secret::default()
        }
    }

    pub fn from_secret(secret: &Secret) -> Result<Self> {
        let data: BTreeMap<_, _> = (secret.data.iter().flatten())
            .map(|(key, value)| (key.as_str(), String::from_utf8_lossy(&value.0)))
            .collect();
        let field = |key: &str| data.get(key).map_or("", AsRef::as_ref);
        let token: Token = format!("{}.{}", field("token-id"), field("token-secret")).parse()?;
        let name = secret_name(token.id());
        ensure!(secret.metadata.name == Some(name), "its name does not go with its token-id");
        let expires = Some(field("expiration")).filter(|text| !text.is_empty()).map(str::parse);
        let enabled = data.iter().filter(|(_, value)| *value == "true");
        Ok(Self {
            token,
            description: field("description").to_owned(),
            expires: expires.transpose().ok().context("its expiration is not an RFC 3339 time")?,
            usages: sorted(enabled.filter_map(|(key, _)| key.strip_prefix(USAGE_PREFIX))),
            groups: sorted(field("auth-extra-groups").split(',')),
        })
    }
}

pub fn secret_name(id: &str) -> String {
    format!("bootstrap-token-{id}")
}

fn sorted(words: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    let mut words: Vec<_> = words.into_iter().map(|word| word.to_string()).collect();
    words.retain(|word| !word.is_empty());
    words.sort();
    words.dedup();
    words
}
