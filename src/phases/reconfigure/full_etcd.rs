//! Raising etcd's quota while its NOSPACE alarm is on, and the cluster takes no writes.

use anyhow::{Result, bail};

use super::{Context, Plan};
use crate::components::static_pods::Component;
use crate::etcd::{Etcd, Membership};
use crate::report::error::{Code, Failure};
use crate::rollout::RAISE_QUOTA;

/// Refuses a run that can neither end the alarm nor work towards that.
pub async fn check(context: &Context, plan: &Plan) -> Result<()> {
    if plan.node.needed().iter().any(|change| change.component == Component::Etcd) {
        return Ok(());
    }
    let Some(etcd) = Etcd::on_this_node(&context.host)? else { return Ok(()) };
    let full = etcd.full_members(&etcd.observe().await).await;
    if full.is_empty() {
        return Ok(());
    }
    bail!(
        Failure::new(Code::Preflight, still_full(&full))
            .next_step(format!("on each of them, {RAISE_QUOTA}"))
    )
}

/// The alarm would return at once while any member has no room.
pub async fn disarm(context: &Context) -> Result<()> {
    let Some(etcd) = Etcd::on_this_node(&context.host)? else { return Ok(()) };
    let membership = etcd.observe_until(&context.events, "etcd", Membership::has_quorum).await?;
    let full = etcd.full_members(&membership).await;
    // A dry run has made no room.
    if !full.is_empty() && !context.host.is_dry_run() {
        bail!(Failure::new(Code::Failed, still_full(&full)).next_step(
            "run this command with the same file on each of them, one at a time, with a quota above the database's size; \
             the last one disarms the alarm and stores the configuration. Then run it here again"
        ));
    }
    context.host.perform("disarm etcd's NOSPACE alarm", etcd.disarm_no_space()).await?;
    context.events.done("every etcd member has room again, so the NOSPACE alarm is disarmed");
    Ok(())
}

fn still_full(members: &[String]) -> String {
    format!(
        "etcd takes no writes (alarm NOSPACE): these members are full or do not answer: {}",
        members.join(", ")
    )
}
