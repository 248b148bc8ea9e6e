//! Whether this node's etcd may be given a new manifest.

use anyhow::{Context, Result};

use super::etcd_rules::{self, Verdict};
use super::manifests::{self, Change};
use crate::etcd::{Etcd, Membership, Request};
use crate::host::Host;
use crate::node;
use crate::release::Version;

/// Whether etcd's manifest is to be changed. An error if it must not be, and neither may the rest.
pub async fn may_upgrade(host: &Host, change: &Change, kubernetes: &Version) -> Result<bool> {
    let Some(etcd) = Etcd::on_this_node(host)?.filter(|_| change.is_needed()) else {
        return Ok(true);
    };
    let membership = etcd.observe_until_it_may_stop(host.events()).await?;
    membership.may(Request::Stop).require(crate::etcd::RECOVER_MEMBER)?;
    let (local, all) = versions(&membership, change);
    let local =
        local.context("this node's etcd does not answer, and its image names no version")?;
    let running = node::version(host)?.unwrap_or(kubernetes.clone());
    match etcd_rules::check(&local, &all, &change.next, &running)? {
        Verdict::Go { warning } => {
            warning.inspect(|warning| host.events().warn("etcd-upgrade", warning));
            Ok(true)
        }
        Verdict::Skip { reason } => {
            host.events().warn("etcd-not-upgraded", reason);
            Ok(false)
        }
    }
}

/// Of this node's member, going by its image if it does not answer, and of all that answer.
pub fn versions(membership: &Membership, change: &Change) -> (Option<Version>, Vec<Version>) {
    let own = membership.own().and_then(|it| Some(it.status()?.version.clone()));
    let all = membership.members.iter().filter_map(|it| Some(it.status()?.version.clone()));
    (own.or(manifests::image_version(&change.live)), all.collect())
}
