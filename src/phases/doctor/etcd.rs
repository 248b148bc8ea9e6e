//! etcd's members, quorum and alarms.

use anyhow::Result;

use super::Context;
use crate::etcd::{Etcd, MemberState, NO_SPACE};
use crate::rollout::RAISE_QUOTA;

const RESTORE: &str =
    "bring the other members back; if they are gone for good, run `kubestrap etcd restore FILE`";

pub async fn members(context: &Context) -> Result<()> {
    let Some(etcd) = Etcd::of_this_control_plane(&context.host)? else { return Ok(()) };
    let membership = match etcd.observe().await.if_answered() {
        Ok(membership) => membership,
        Err(error) => {
            let step = format!(
                "fix any finding about etcd's certificates or container. A member that starts without a quorum does not answer: {RESTORE}"
            );
            context.fails("Etcd", format!("{error:#}"), step);
            return Ok(());
        }
    };
    let has_quorum = membership.has_quorum();
    if !has_quorum {
        context.fails("EtcdQuorum", "etcd has no quorum, and takes no writes", RESTORE);
    }
    for state @ MemberState { member, .. } in &membership.members {
        let step = match has_quorum && etcd.is_stacked() {
            true => format!(
                "run `kubestrap doctor` on that node; if it is gone for good, run `kubestrap node remove {}`",
                member.handle()
            ),
            false => "bring it back".to_owned(),
        };
        match state.status() {
            _ if member.is_learner => context.warns(
                "EtcdMember",
                format!("etcd member {member} is a learner, which blocks other joins"),
                format!("finish its join, or run `kubestrap node remove {}`", member.handle()),
            ),
            None if state.is_withheld() => context.events.note(format!(
                "etcd member {member} answers, but {}",
                state.problem().unwrap_or_default()
            )),
            None => context.fails(
                "EtcdMember",
                format!(
                    "etcd member {member} does not answer: {}",
                    state.problem().unwrap_or_default()
                ),
                step,
            ),
            Some(status) if has_quorum && !status.has_leader => context.fails(
                "EtcdMember",
                format!("etcd member {member} is cut off from the others"),
                step,
            ),
            Some(_) => {}
        }
    }
    for alarm in membership.alarms() {
        context.fails(
            "EtcdAlarm",
            format!("etcd has raised the alarm {alarm}, and takes no writes"),
            remedy(context, alarm),
        );
    }
    Ok(())
}

fn remedy(context: &Context, alarm: &str) -> String {
    let directory = context.input.config.cluster.certificates_dir.join("etcd");
    let etcdctl = format!(
        "kubectl -n kube-system exec etcd-{} -- etcdctl --cacert {1}/ca.crt --cert {1}/healthcheck-client.crt --key {1}/healthcheck-client.key",
        context.node_name(),
        directory.display()
    );
    match alarm {
        NO_SPACE if context.input.config.cluster.etcd.local().is_some() => {
            format!(
                "on each control-plane node, {RAISE_QUOTA}. If much was deleted, `{etcdctl} defrag --cluster` and the same with `alarm disarm` may be enough"
            )
        }
        NO_SPACE => {
            "compact and defragment it or raise its quota, and then disarm the alarm".to_owned()
        }
        _ => format!(
            "`{etcdctl} alarm list` names the member; run the same with `member remove ID` and `alarm disarm`, then reset that node and join it again"
        ),
    }
}
