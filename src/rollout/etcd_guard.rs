//! Whether this node's etcd may be given a new manifest.

use anyhow::{Context, Result, anyhow};

use super::manifests::Change;
use crate::cluster::versions::etcd_rules::{self, Verdict};
use crate::components::static_pods;
use crate::config::PullPolicy;
use crate::config::release::Version;
use crate::etcd::{Etcd, Membership, Request};
use crate::io::host::Host;
use crate::node;
use crate::node::preflight::Checks;

pub struct Pulls<'a> {
    pub policy: PullPolicy,
    pub ignored_checks: &'a [String],
}

/// Whether etcd's manifest is to be changed. An error if it must not be, and neither may the rest.
/// `change` gets its intermediate manifest, if it needs one.
pub async fn may_upgrade(
    host: &Host,
    change: &mut Change,
    kubernetes: &Version,
    pulls: &Pulls<'_>,
) -> Result<bool> {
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
        Verdict::GoThrough { image } => {
            if provide(host, &image, pulls).await? {
                host.events().note(format!(
                    "etcd passes through {image}, which keeps removed members from coming back"
                ));
                change.intermediate = Some(static_pods::with_image(&change.live, &image));
            }
            Ok(true)
        }
        Verdict::Skip { reason } => {
            host.events().warn("etcd-not-upgraded", reason);
            Ok(false)
        }
    }
}

/// False if the image cannot be had, and the operator has chosen to go on without it.
async fn provide(host: &Host, image: &str, pulls: &Pulls<'_>) -> Result<bool> {
    if host.is_dry_run() {
        return Ok(true);
    }
    let runtime = host.runtime(&node::cri_socket(host)?).await?;
    let pulled = match (runtime.has_image(image).await?, pulls.policy) {
        (true, _) => Ok(()),
        (false, PullPolicy::Never) => {
            Err(anyhow!("it is not on this host, and imagePullPolicy is Never"))
        }
        (false, _) => host.events().interrupt().or_cancel(runtime.pull_image(image)).await,
    };
    let Err(error) = pulled else { return Ok(true) };
    let mut checks = Checks::without_name_check(host, pulls.ignored_checks);
    let message = format!(
        "etcd has to pass through {image}, or members that were removed long ago can come back and cost the quorum, \
         and that image cannot be had: {}",
        error.root_cause()
    );
    checks.fail("EtcdIntermediateVersion", message, "import it, or add it to your registry");
    checks.finish().map(|()| false)
}

/// Of this node's member, going by its image if it does not answer, and of all that answer.
pub fn versions(membership: &Membership, change: &Change) -> (Option<Version>, Vec<Version>) {
    let own = membership.own().and_then(|it| Some(it.status()?.version.clone()));
    let all = membership.members.iter().filter_map(|it| Some(it.status()?.version.clone()));
    (own.or(static_pods::image_version(&change.live)), all.collect())
}
