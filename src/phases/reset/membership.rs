//! Taking this node's member out of etcd, never at the price of the others' quorum.

use std::time::Duration;

use anyhow::{Result, bail};
use url::Url;

use super::{Context, REMOVE_ETCD_MEMBER};
use crate::error::{Code, Failure};
use crate::etcd::{self, Etcd, Standing};
use crate::node;
use crate::static_pods::{self, Component};
use crate::wait::{Seen, Wait};
use crate::workflow::{Operation, Record};

/// etcd removes a member only once the rest have been connected for five seconds.
const LONGEST_REMOVAL: Duration = Duration::from_secs(15);
const CLIENT_PORT: u16 = 2379;

pub enum Departure {
    /// No other member counts on this one any more.
    Complete,
    /// It is, or may be, still a member, for this reason.
    Failed(String),
}

/// Refuses, before anything is asked or changed, what [`leave`] would.
pub async fn check(context: &Context) -> Result<()> {
    let Some(etcd) = find(context).await.ok().flatten() else { return Ok(()) };
    // One look may catch another node's member between its removal and its exit.
    let mut health = Vec::new();
    for _ in 0..2 {
        health = etcd.health().await.unwrap_or_default();
        if etcd::standing(&health, |it| it.is_local) != Standing::Indispensable {
            return Ok(());
        }
    }
    bail!(costs_quorum(&etcd::ailing_voters(&health).unwrap_or_default()))
}

pub async fn has_peers(context: &Context) -> bool {
    let Ok(Some(etcd)) = Etcd::on_this_node(&context.host) else { return false };
    etcd.members().await.is_ok_and(|members| members.len() > 1)
}

pub async fn leave(context: &Context) -> Result<Departure> {
    let etcd = match find(context).await {
        Ok(Some(etcd)) => etcd,
        Ok(None) if may_have_peers(context) => {
            return Ok(Departure::Failed(
                "it does not answer, so whether it has peers is unknown".to_owned(),
            ));
        }
        Ok(None) => return Ok(Departure::Complete),
        Err(error) => return Ok(Departure::Failed(format!("{error:#}"))),
    };
    let (mut is_needed, mut has_asked) = (false, false);
    let look = async || {
        let health = match etcd.health().await {
            Ok(health) => health,
            // The member exits on its removal, and the others then take a moment to elect a leader.
            Err(error) if has_asked => return Ok(Seen::pending(format!("{error:#}"))),
            Err(error) => return Err(error),
        };
        let ailing = etcd::ailing_voters(&health).unwrap_or_default();
        let standing = etcd::standing(&health, |it| it.is_local);
        is_needed =
            matches!(standing, Standing::Indispensable | Standing::Removable { is_needed: true });
        let own = health.iter().find(|it| it.is_local).map(|it| &it.member);
        Ok(match (standing, own) {
            (Standing::Free, _) | (_, None) => Seen::Ready(()),
            (Standing::Indispensable, _) => Seen::Pending(ailing),
            (Standing::NoQuorum, _) => Seen::Pending(format!("etcd has no quorum\n{ailing}")),
            (Standing::Removable { .. }, Some(own)) if context.host.is_dry_run() => {
                context.events.step(format!("would remove etcd member {own}"));
                Seen::Ready(())
            }
            (Standing::Removable { .. }, Some(own)) => {
                has_asked = true;
                match etcd.remove(&health, own).await {
                    Ok(()) => {
                        context.events.step(format!("removed etcd member {own}"));
                        Seen::Ready(())
                    }
                    Err(error) => Seen::pending(format!("{error:#}")),
                }
            }
        })
    };
    let limit = context.input.config.timeouts.etcd_api_call.to_std().min(LONGEST_REMOVAL);
    match Wait::new(&context.events, "etcd to let this member go", limit).until(look).await {
        Ok(()) => Ok(Departure::Complete),
        Err(error) if is_needed => bail!(costs_quorum(&format!("{error:#}"))),
        Err(error) => Ok(Departure::Failed(format!("{error:#}"))),
    }
}

/// The first member's manifest never names those that joined later. But none joined an etcd that
/// has no data, or whose init did not finish.
fn may_have_peers(context: &Context) -> bool {
    let manifest =
        static_pods::read(&context.host, Component::Etcd).ok().flatten().unwrap_or_default();
    let has_data = static_pods::data_folder(&manifest)
        .is_some_and(|folder| etcd::has_data(&context.host, folder.as_ref()));
    has_data
        && !Record::load(&context.host)
            .is_ok_and(|record| record.unfinished == Some(Operation::Init))
}

fn costs_quorum(cause: &str) -> Failure {
    let message = format!(
        "without this node, etcd would lose its quorum and the cluster would stop:\n{cause}"
    );
    Failure::new(Code::Preflight, message).next_step(format!(
        "bring the other members back, or remove those that are gone with `kubestrap node remove NAME`, \
         then reset again. If the whole cluster is to go, pass --skip-phases={REMOVE_ETCD_MEMBER}, \
         which keeps etcd's data"
    ))
}

/// A client for this node's etcd. `None` if its member is down and nothing hints at others.
async fn find(context: &Context) -> Result<Option<Etcd>> {
    let host = &context.host;
    let own = Etcd::on_this_node(host);
    if let Ok(Some(etcd)) = &own
        && let Ok(members) = etcd.members().await
    {
        let others = members.into_iter().flat_map(|member| member.client_urls);
        return own.map(|own| own.map(|etcd| etcd.also_at(others)));
    }
    let peers = hinted_peers(context).await?;
    if peers.is_empty() {
        return Ok(None);
    }
    Ok(match (own?, node::api_endpoint(host)?) {
        (Some(etcd), _) => Some(etcd.also_at(peers)),
        // A join may have been killed between adding its learner and writing the manifest.
        (None, Some(local)) => {
            let peer_url = static_pods::peer_url(local.advertise_address);
            Some(Etcd::stacked(host, &context.input.config.certificates_dir, peers, peer_url)?)
        }
        (None, None) => None,
    })
}

/// The client URLs of other members, from `--initial-cluster` and from the cluster's Pods.
async fn hinted_peers(context: &Context) -> Result<Vec<String>> {
    let manifest = static_pods::read(&context.host, Component::Etcd)?.unwrap_or_default();
    let flag = |name| static_pods::flag_value(&manifest, name).unwrap_or_default();
    let mut urls = client_urls_of_others(flag("initial-cluster"), flag("name"));
    if let Some(api) = context.api().await {
        urls.extend(etcd::announced_urls(&api).await.unwrap_or_default());
    }
    let local = node::api_endpoint(&context.host).ok().flatten();
    let local = local.map(|local| static_pods::client_url(local.advertise_address));
    let is_own = |url: &String| {
        Some(url) == local.as_ref()
            || flag("advertise-client-urls").split(',').any(|own| own == url)
    };
    urls.retain(|url| !is_own(url));
    Ok(urls)
}

fn client_urls_of_others(initial_cluster: &str, own_name: &str) -> Vec<String> {
    let members = initial_cluster.split(',').filter_map(|member| member.split_once('='));
    let client_url = |(_, peer_url)| {
        let url = Url::parse(peer_url).ok()?;
        Some(format!("{}://{}:{CLIENT_PORT}", url.scheme(), url.host_str()?))
    };
    members.filter(|(name, _)| *name != own_name).filter_map(client_url).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_initial_cluster_hints_at_the_other_members() {
        let members = "a=https://a:2380,b=https://[2001:db8::2]:2380,a=https://a2:2380";
        assert_eq!(client_urls_of_others(members, "a"), ["https://[2001:db8::2]:2379"]);
    }
}
