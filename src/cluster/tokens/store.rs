//! Creating, listing and deleting tokens.

use anyhow::{Result, bail};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;

use super::StoredToken;
use super::secret::{SECRET_TYPE, secret_name};
use crate::config::{BootstrapToken, Token};
use crate::io::kube::{Cluster, SYSTEM};
use crate::report::error::{Code, Failure};

/// Creates the token, a random one if `request` names none.
pub async fn create(cluster: &Cluster, request: &BootstrapToken) -> Result<StoredToken> {
    let wanted = StoredToken::new(request, Timestamp::now())?;
    if cluster.create(&wanted.to_secret()).await?.is_none() {
        let id = wanted.token.id();
        let step = format!("choose another, or first run `kubestrap token delete {id}`");
        bail!(Failure::new(Code::Failed, format!("the token id {id} is taken")).next_step(step));
    }
    Ok(wanted)
}

/// Like [`create`], but one that is already as asked for and still valid keeps its expiry.
pub async fn ensure(cluster: &Cluster, request: &BootstrapToken) -> Result<StoredToken> {
    let now = Timestamp::now();
    let wanted = StoredToken::new(request, now)?;
    let (id, name) = (wanted.token.id(), secret_name(wanted.token.id()));
    let live = cluster.get::<Secret>(SYSTEM, &name).await?;
    if let Some(Ok(live)) = live.as_ref().map(StoredToken::from_secret) {
        // A lifetime gives a later expiry on every run, which is no difference.
        let expires = match (request.expires, wanted.expires, live.expires) {
            (None, Some(_), Some(earlier)) if !live.has_expired(now) => Some(earlier),
            _ => wanted.expires,
        };
        if live == (StoredToken { expires, ..wanted.clone() }) {
            cluster.events().step(format!("kept the token with id {id}"));
            return Ok(live);
        }
    }
    if live.is_some() {
        cluster.delete::<Secret>(SYSTEM, &name).await?;
    }
    cluster.ensure(&wanted.to_secret()).await?;
    let verb = if live.is_some() { "replaced" } else { "created" };
    cluster.events().step(format!("{verb} the token with id {id}"));
    Ok(wanted)
}

/// Every token, by id. A Secret that holds none that Kubernetes would accept is warned of.
pub async fn list(cluster: &Cluster) -> Result<Vec<StoredToken>> {
    let selector = format!("type={SECRET_TYPE}");
    let mut tokens = Vec::new();
    for secret in cluster.list::<Secret>(SYSTEM, &[("fieldSelector", &selector)]).await? {
        match StoredToken::from_secret(&secret) {
            Ok(token) => tokens.push(token),
            Err(error) => {
                let name = secret.metadata.name.unwrap_or_default();
                let message = format!("the Secret {name} holds no valid token: {error}");
                cluster.events().warn("malformed-token", message);
            }
        }
    }
    tokens.sort_by(|one, other| one.token.id().cmp(other.token.id()));
    Ok(tokens)
}

/// Deletes the token and returns its id.
pub async fn delete<'a>(cluster: &Cluster, id_or_token: &'a str) -> Result<&'a str> {
    let id = id_of(id_or_token)?;
    if !cluster.delete::<Secret>(SYSTEM, &secret_name(id)).await? {
        let failure = Failure::new(Code::Failed, format!("there is no token with id {id}"));
        bail!(failure.next_step("`kubestrap token list` shows those there are"));
    }
    Ok(id)
}

/// The id in a whole token, or in an id alone.
pub fn id_of(text: &str) -> Result<&str> {
    match text.split_once('.') {
        Some((id, _)) => match text.parse::<Token>() {
            Ok(_) => Ok(id),
            Err(fault) => bail!(Failure::new(Code::Usage, fault)),
        },
        None if text.len() == 6 && text.bytes().all(|c| super::ALPHABET.contains(&c)) => Ok(text),
        // It may be a secret, so it is not repeated.
        None => bail!(Failure::new(
            Code::Usage,
            "give a whole token, or its id: the 6 lower-case letters or digits before the dot"
        )),
    }
}
