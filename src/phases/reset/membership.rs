//! Taking this node's member out of etcd, never at the price of the others' quorum.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};

use super::Context;
use crate::components::static_pods::{self, Component};
use crate::etcd::{self, Etcd, Leaving, Member, Membership, Peer};
use crate::report::error::{Code, Failure, Report};
use crate::rollout::LeaseHolder;

/// etcd removes a member only once the rest have been connected for five seconds.
const LONGEST_REMOVAL: Duration = Duration::from_secs(30);
/// Short, because this node may find no API server to release it through.
const LEASE_LENGTH: Duration = Duration::from_secs(45);
const LONGEST_LEASE_WAIT: Duration = Duration::from_secs(5 * 60);

/// What is to become of the member and its data, as etcd was just seen.
pub struct Decision {
    pub leaving: Leaving,
    pub membership: Membership,
}

/// Fails if the others' quorum may depend on this member, unless that is allowed.
pub async fn decide(context: &Context, directory: &Path) -> Result<Decision> {
    let has_data = etcd::has_data(&context.host, directory);
    let leaving = |it: &Membership| it.leaving(has_data, context.input.earlier.was_only_voter);
    let is_settled = |it: &Membership| !matches!(leaving(it), Leaving::Refused(_));
    let membership = match client(context, directory).await {
        Ok(etcd) => etcd.observe_until(&context.events, "etcd's members", is_settled).await?,
        Err(error) => Membership::unknown(format!("{error:#}")),
    };
    match leaving(&membership) {
        Leaving::Refused(why) if !context.input.allows_quorum_loss => bail!(refusal(&why)),
        leaving => Ok(Decision { leaving, membership }),
    }
}

/// For a reset that stops the member for good, and leaves it on etcd's list.
pub async fn require_quorum_without_member(context: &Context, directory: &Path) -> Result<()> {
    let Decision { leaving, membership } = decide(context, directory).await?;
    if matches!(leaving, Leaving::RemoveMember(_)) && !membership.has_quorum_without_this_node() {
        let message = "etcd would lose its quorum, since this node would stay one of its members";
        bail!(Failure::new(Code::Preflight, message).next_step(
            "run `kubestrap reset phase remove-etcd-member` first; if the cluster is to go, pass --allow-quorum-loss"
        ));
    }
    Ok(())
}

/// Returns a decision that is no longer to remove the member.
pub async fn remove_member(context: &Context, directory: &Path) -> Result<Decision> {
    let decision = decide(context, directory).await?;
    let (Leaving::RemoveMember(_), Some(own)) = (&decision.leaving, decision.membership.own())
    else {
        return Ok(decision);
    };
    let member = own.member.clone();
    if context.host.is_dry_run() {
        context.events.step(format!("would remove etcd member {member}"));
        return Ok(Decision { leaving: Leaving::DeleteData, ..decision });
    }
    let others = || decision.membership.other_voters().map(|it| &it.member);
    let urls = others().flat_map(|it| it.client_urls.clone());
    let etcd = client(context, directory).await?.also_at(urls);
    let lease = LeaseHolder::new(&context.host, None);
    let needs_lease = !member.is_learner && !decision.membership.is_full();
    let removal = async {
        if needs_lease && !context.input.allows_quorum_loss {
            lease.hold(LEASE_LENGTH, LONGEST_LEASE_WAIT).await?;
        }
        let limit = context.input.config.timeouts.etcd_api_call.to_std().min(LONGEST_REMOVAL);
        etcd.await_removal(&context.host, &member, limit).await
    };
    let outcome = removal.await;
    if needs_lease {
        let _deferral = context.events.interrupt().defer();
        lease.release_through(&others().flat_map(Member::addresses).collect::<Vec<_>>()).await;
    }
    let leaving = match outcome {
        Ok(()) => Leaving::DeleteData,
        Err(error) if Report::from(&error).code == Code::Interrupted => return Err(error),
        Err(error) if context.input.allows_quorum_loss => Leaving::Refused(format!("{error:#}")),
        Err(error) => bail!(refusal(&format!("{error:#}"))),
    };
    Ok(Decision { leaving, ..decision })
}

fn refusal(why: &str) -> Failure {
    let message = format!("this node cannot leave etcd safely: {why}");
    Failure::new(Code::Preflight, message).next_step(
        "bring the other members or the network back, and reset again. While etcd has a quorum, `kubestrap node remove NAME` \
         takes out a member that is gone; without one, `kubestrap etcd restore` recovers the cluster. \
         If the cluster is to go, pass --allow-quorum-loss, which moves this member's data aside",
    )
}

/// It asks every member that this node has heard of, since its own may be down.
async fn client(context: &Context, directory: &Path) -> Result<Etcd> {
    let (host, certificates) = (&context.host, &context.input.config.certificates_dir);
    let manifest = static_pods::read(host, Component::Etcd)?.unwrap_or_default();
    let initial = static_pods::flag_value(&manifest, "initial-cluster").unwrap_or_default();
    let etcd = Etcd::through_any_member(host, certificates, directory, client_urls(initial))?;
    if etcd.own_status().await.is_ok() {
        return Ok(etcd);
    }
    let Some(api) = context.api().await else { return Ok(etcd) };
    Ok(etcd.also_at(etcd::announced_urls(&api).await.unwrap_or_default()))
}

fn client_urls(initial_cluster: &str) -> Vec<String> {
    let urls =
        initial_cluster.split(',').filter_map(|member| Some(member.split_once('=')?.1.to_owned()));
    Member::from(Peer { name: String::new(), urls: urls.collect() }).client_urls
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_initial_cluster_hints_at_the_members() {
        let members = "a=https://a:2380,b=https://[2001:db8::2]:2380";
        assert_eq!(client_urls(members), ["https://a:2379", "https://[2001:db8::2]:2379"]);
    }
}
