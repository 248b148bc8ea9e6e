//! etcd's members, quorum and alarms.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Context;
use crate::etcd::{Etcd, MemberHealth};

const RESTORE: &str =
    "bring the other members back; if they are gone for good, run `kubestrap etcd restore FILE`";

pub async fn members(context: &Context) -> Result<()> {
    let Some(etcd) = Etcd::of_this_control_plane(&context.host)? else { return Ok(()) };
    let members = match etcd.answers().await {
        Ok(members) => members,
        Err(error) => {
            let step = format!(
                "mend any finding about etcd's certificates or container. A member that starts without a quorum does not answer: {RESTORE}"
            );
            context.fails("Etcd", format!("{error:#}"), step);
            return Ok(());
        }
    };
    let answers = || members.iter().filter_map(|it| it.status.as_ref().ok());
    let has_quorum = answers().any(|it| it.has_leader);
    if !has_quorum {
        context.fails(
            "EtcdQuorum",
            "etcd has no leader, so it has no quorum and takes no writes",
            RESTORE,
        );
    }
    for MemberHealth { member, status, .. } in &members {
        let step = match has_quorum && etcd.peer_url().is_some() {
            true => format!(
                "run `kubestrap doctor` on that node; if it is gone for good, run `kubestrap node remove {}`",
                member.handle()
            ),
            false => "bring it back".to_owned(),
        };
        match status {
            _ if member.is_learner => context.warns(
                "EtcdMember",
                format!("etcd member {member} is a learner, which blocks other joins"),
                format!("finish its join, or run `kubestrap node remove {}`", member.handle()),
            ),
            Err(fault) => context.fails(
                "EtcdMember",
                format!("etcd member {member} does not answer: {fault}"),
                step,
            ),
            Ok(status) if has_quorum && !status.has_leader => context.fails(
                "EtcdMember",
                format!("etcd member {member} is cut off from the others"),
                step,
            ),
            Ok(_) => {}
        }
    }
    for alarm in answers().flat_map(|it| &it.alarms).collect::<BTreeSet<_>>() {
        context.fails(
            "EtcdAlarm",
            format!("etcd has raised the alarm {alarm}, and takes no writes"),
            remedy(context, alarm),
        );
    }
    Ok(())
}

fn remedy(context: &Context, alarm: &str) -> String {
    let folder = context.input.config.cluster.certificates_dir.join("etcd");
    let etcdctl = format!(
        "kubectl -n kube-system exec etcd-{} -- etcdctl --cacert {1}/ca.crt --cert {1}/healthcheck-client.crt --key {1}/healthcheck-client.key",
        context.node_name(),
        folder.display()
    );
    match alarm {
        "NOSPACE" => format!(
            "run `{etcdctl} defrag --cluster`, and the same with `alarm disarm`. If it returns, raise etcd's quota-backend-bytes"
        ),
        _ => format!(
            "`{etcdctl} alarm list` names the member; run the same with `member remove ID` and `alarm disarm`, then reset that node and join it again"
        ),
    }
}
