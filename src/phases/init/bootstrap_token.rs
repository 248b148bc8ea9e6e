//! The `bootstrap-token` phase.

use anyhow::{Context as _, Result};
use jiff::Timestamp;

use super::Init;
use super::objects::ObjectGroup;
use crate::cluster::discovery::cluster_info;
use crate::cluster::tokens::{self, StoredToken};
use crate::components::static_pods::{self, Component};
use crate::config::{BootstrapToken, Token};
use crate::node::record::{IssuedToken, Record};
use crate::pki::Authority;
use crate::workflow::Context;

pub async fn run(context: &Context<Init>) -> Result<()> {
    context.check_alone(|checks| checks.tokens(&context.input.config.init.bootstrap_tokens))?;
    let (cluster, config) = (context.cluster().await?, &context.input.config);
    if context.selection.is_whole()
        && !context.input.is_finished()
        && let Some(manager) = static_pods::read(&context.host, Component::ControllerManager)?
    {
        tokens::create_controller_accounts(cluster, &manager).await;
    }
    let is_published = cluster_info::exists(cluster).await?;
    let is_repair =
        is_published && !context.selection.is_whole() && lacks_an_object(context).await?;
    // A script may be waiting with its token, so everything a join needs is there before it.
    if !is_published || !context.keeps_what_exists() && !is_repair {
        tokens::allow_joins(cluster).await?;
        tokens::allow_kubelet_client(cluster, &config.cluster.kubernetes_version).await?;
        let (server, ca) = public_identity(context)?;
        cluster_info::publish(cluster, &server, &ca).await?;
    } else {
        ObjectGroup::BootstrapToken.restore(cluster, config).await?;
    }
    let live = tokens::list(cluster).await?;
    for (index, request) in config.init.bootstrap_tokens.iter().enumerate() {
        if is_repair && request.token.is_none() {
            context.events.note("a repair makes no token; `kubestrap token create` does");
            continue;
        }
        let stored = issue(context, index, request, &live).await?;
        if stored.signs() {
            cluster_info::sign(cluster, &stored.token).await?;
        }
        announce(context, &stored.token);
        context.input.join_token.borrow_mut().get_or_insert(stored.token);
    }
    Ok(())
}

async fn lacks_an_object(context: &Context<Init>) -> Result<bool> {
    let missing =
        ObjectGroup::BootstrapToken.missing(context.cluster().await?, &context.input.config);
    Ok(missing.await?.iter().any(|it| !it.may_be_deleted()))
}

/// The server and CA that joining nodes are told.
pub(super) fn public_identity(context: &Context<Init>) -> Result<(String, Vec<u8>)> {
    let config = &context.input.config;
    if context.input.options.kubeconfig.is_some() {
        let kubeconfig = context.admin_kubeconfig()?;
        let ca = kubeconfig.ca()?.with_context(|| format!("{} has no CA", kubeconfig.origin()))?;
        return Ok((kubeconfig.server()?.to_owned(), ca));
    }
    let ca = context
        .host
        .require(Authority::Cluster.paths(&config.cluster.certificates_dir).certificate)?;
    Ok((config.cluster.endpoint(&config.init.local_api_endpoint).url(), ca))
}

/// The token is recorded before it is created, so that an interrupted run leaves no stray one.
async fn issue(
    context: &Context<Init>,
    index: usize,
    request: &BootstrapToken,
    live: &[StoredToken],
) -> Result<StoredToken> {
    let configured = request.token.as_ref().map(|token| token.id().to_owned());
    let earlier = Record::load(&context.host)?.tokens.into_iter().nth(index);
    let earlier = earlier.filter(|earlier| earlier.configured == configured);
    let token = match choose(request, earlier.as_ref(), live, Timestamp::now()) {
        Choice::Use(token) => token,
        // Naming the phase and the token is an order to create it.
        Choice::Deleted(token) if configured.is_some() && !context.selection.is_whole() => token,
        Choice::Deleted(token) => {
            let id = token.id();
            context.events.warn(
                "token-deleted",
                format!("token {id} was deleted, so a new one takes its place"),
            );
            tokens::generate()?
        }
        Choice::New => tokens::generate()?,
    };
    let remember = |expires, created| {
        let entry =
            IssuedToken { token: token.clone(), expires, configured: configured.clone(), created };
        context.save_secret(|record| match record.tokens.get_mut(index) {
            Some(slot) => *slot = entry,
            None => record.tokens.push(entry),
        })
    };
    if !live.iter().any(|stored| stored.token == token) {
        remember(None, false)?;
    }
    let request = BootstrapToken { token: Some(token.clone()), ..request.clone() };
    let stored = tokens::ensure(context.cluster().await?, &request).await?;
    remember(stored.expires, true)?;
    Ok(stored)
}

#[derive(Debug, PartialEq)]
enum Choice {
    Use(Token),
    New,
    Deleted(Token),
}

fn choose(
    request: &BootstrapToken,
    earlier: Option<&IssuedToken>,
    live: &[StoredToken],
    now: Timestamp,
) -> Choice {
    let as_requested = request.token.clone().map_or(Choice::New, Choice::Use);
    let Some(earlier) = earlier else { return as_requested };
    // A configured token that was deleted has a random stand-in, and must never come back.
    let stands_in = earlier.configured.as_deref().is_some_and(|id| id != earlier.token.id());
    let token = request.token.clone().filter(|_| !stands_in).unwrap_or(earlier.token.clone());
    let is_live = live.iter().any(|stored| stored.token.id() == token.id());
    match earlier.expires {
        Some(expiry) if expiry <= now && stands_in => Choice::New,
        Some(expiry) if expiry <= now => as_requested,
        _ if earlier.created && !is_live => Choice::Deleted(token),
        _ => Choice::Use(token),
    }
}

fn announce(context: &Context<Init>, token: &Token) {
    if context.shows_token() {
        // Scripts look for this line on standard output, in these words.
        context.events.output(format!("[bootstrap-token] Using token: {}", token.reveal()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_run_reuses_replaces_or_refuses_to_revive() {
        let (given, random): (Token, Token) = (
            "abcdef.0123456789abcdef".parse().unwrap(),
            "random.0123456789abcdef".parse().unwrap(),
        );
        let moment = |second| Timestamp::from_second(second).unwrap();
        let (now, past, future) = (moment(10), moment(5), moment(20));
        for (configured, recorded, expires, created, is_live, expected) in [
            (None, &random, future, true, true, Choice::Use(random.clone())),
            (None, &random, future, false, false, Choice::Use(random.clone())),
            (None, &random, past, true, false, Choice::New),
            (None, &random, future, true, false, Choice::Deleted(random.clone())),
            (Some(&given), &given, past, true, false, Choice::Use(given.clone())),
            (Some(&given), &given, future, true, false, Choice::Deleted(given.clone())),
            (Some(&given), &random, future, true, true, Choice::Use(random.clone())),
            (Some(&given), &random, past, true, false, Choice::New),
        ] {
            let request =
                BootstrapToken { token: configured.cloned(), ..BootstrapToken::default() };
            let configured = configured.map(|token| token.id().to_owned());
            let earlier = IssuedToken {
                token: recorded.clone(),
                expires: Some(expires),
                configured,
                created,
            };
            let stored = StoredToken {
                token: recorded.clone(),
                description: String::new(),
                expires: Some(expires),
                usages: vec![],
                groups: vec![],
            };
            let live: Vec<_> = is_live.then_some(stored).into_iter().collect();
            assert_eq!(choose(&request, Some(&earlier), &live, now), expected);
        }
    }
}
