//! `etcd`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Command;
use serde_json::json;

use super::display::RESULT_FORMAT;
use super::flag::{self, Flag, group, operands};
use super::flags::{CRI_SOCKET, DRY_RUN, IGNORE_PREFLIGHT_ERRORS, YES};
use super::phase_commands::whole_command;
use super::table::table;
use super::{Invocation, reconfigure};
use crate::cluster::live_config::LiveConfig;
use crate::etcd::{Etcd, MemberState};
use crate::io::host::{Host, paths};
use crate::node;
use crate::node::archive::Archive;
use crate::node::record::ChangeKind;
use crate::node::settings;
use crate::phases::restore::{self, Restore, RestorePlan};
use crate::phases::snapshot::{self, Snapshot};
use crate::report::error::{Code, Failure};
use crate::rollout::Backup;
use crate::workflow::{self, Context, Selection, Session};

const ASSUME_MEMBERS_STOPPED: Flag = Flag::switch(
    "assume-members-stopped",
    "Go on although other members cannot be asked. If they still run, there will be two clusters",
);

pub fn command() -> Command {
    let file = operands("FILE", "The archive").required(true).value_hint(clap::ValueHint::FilePath);
    let members =
        [
            flag::command(
                "members",
                "List etcd's members with their health, leader and size",
                &[RESULT_FORMAT],
            ),
            whole_command(
                "snapshot",
                "Save etcd's data, the keys and the configuration in one archive",
                &[DRY_RUN, YES],
                &snapshot::workflow(),
            )
            .arg(file.clone()),
            whole_command(
                "restore",
                "Bring the cluster back from an archive, here or on a blank host",
                &[ASSUME_MEMBERS_STOPPED, CRI_SOCKET, DRY_RUN, IGNORE_PREFLIGHT_ERRORS, YES],
                &restore::workflow(),
            )
            .arg(file.help(
                "The archive; or, on this node, an upgrade's backup or etcd's data directory",
            )),
        ];
    group("etcd", "Back up, restore and look at etcd", members)
}

pub async fn run(invocation: &Invocation, verb: &str) -> Result<()> {
    match verb {
        "members" => members(invocation).await,
        "snapshot" => take_snapshot(invocation).await,
        "restore" => restore(invocation).await,
        other => bail!("no handler for `etcd {other}`"),
    }
}

fn file(invocation: &Invocation) -> Result<PathBuf> {
    match invocation.arguments.operands().pop().filter(|name| name != "-") {
        Some(name) => Ok(std::path::absolute(name)?),
        None => bail!(Failure::new(
            Code::Usage,
            "name a file: an archive is read twice, so it cannot be piped"
        )),
    }
}

fn no_control_plane() -> Failure {
    Failure::new(Code::Usage, "this is no control-plane node").next_step("run this as root on one")
}

async fn members(invocation: &Invocation) -> Result<()> {
    let etcd = Etcd::of_this_control_plane(&invocation.host)?.ok_or_else(no_control_plane)?;
    let answers = etcd.observe().await.if_answered().map(|it| it.members);
    let mut answers = answers.map_err(|error| {
        Failure::new(Code::Failed, format!("{error:#}"))
            .next_step("`kubestrap doctor` looks for the cause")
    })?;
    answers.sort_by_key(|it| it.member.handle());
    let fault = |it: &MemberState| {
        let alarms = it.status().map(|status| status.alarms.join(", ")).filter(|it| !it.is_empty());
        it.problem()
            .filter(|_| !it.is_withheld())
            .map(String::from)
            .or(alarms.map(|it| format!("it has raised the alarm {it}")))
    };
    let fields = |it: &MemberState| {
        let status = it.status();
        json!({
            "name": it.member.name,
            "id": format!("{:x}", it.member.id),
            "peerURLs": it.member.peer_urls,
            "clientURLs": it.member.client_urls,
            "learner": it.member.is_learner,
            "leader": status.is_some_and(|status| status.is_leader),
            "healthy": (!it.is_withheld()).then(|| fault(it).is_none()),
            "fault": fault(it),
            "version": it.version(),
            "databaseBytes": status.map(|status| status.database_bytes),
        })
    };
    invocation.events.facts(json!({"members": answers.iter().map(fields).collect::<Vec<_>>()}));
    let row = |it: &MemberState| {
        let status = it.status();
        let role = match status {
            _ if it.member.is_learner => "learner",
            Some(status) if status.is_leader => "leader",
            _ => "voter",
        };
        [
            it.member.handle(),
            format!("{:x}", it.member.id),
            it.member.peer_urls.join(","),
            role.to_owned(),
            it.version().map_or("-".to_owned(), ToString::to_string),
            status.map_or("-".to_owned(), |status| {
                format!("{:.1} MB", status.database_bytes as f64 / 1e6)
            }),
            fault(it).unwrap_or(if it.is_withheld() { "unknown" } else { "healthy" }.to_owned()),
        ]
    };
    invocation.events.output(table(
        ["NAME", "ID", "PEER URL", "ROLE", "VERSION", "SIZE", "HEALTH"],
        answers.iter().map(row),
    ));
    Ok(())
}

async fn take_snapshot(invocation: &Invocation) -> Result<()> {
    let (file, host) = (file(invocation)?, invocation.host_or_dry_run(Path::new(paths::PKI))?);
    let etcd = match Etcd::on_this_node(&host)? {
        Some(etcd) => etcd,
        None if node::is_control_plane(&host) => {
            bail!(
                Failure::new(Code::Usage, "this node runs no etcd of the cluster's own")
                    .next_step("back up an external etcd with its own tools")
            )
        }
        None => bail!(no_control_plane()),
    };
    let work = async |_: &Session| save(invocation, host.clone(), etcd, file).await;
    Session::run(&host, workflow::Command::Snapshot, None, work).await
}

async fn save(invocation: &Invocation, host: Host, etcd: Etcd, file: PathBuf) -> Result<()> {
    let configuration = match LiveConfig::ask_briefly(&host).await {
        Ok(current) => reconfigure::view(&current).await?,
        Err(error) => {
            let message = format!(
                "cannot read the cluster's stored settings: {error:#}\nThey are in etcd's snapshot all the same."
            );
            invocation.events.warn("stored-settings-unread", message);
            settings::current_record(&host)?.configuration.unwrap_or_default()
        }
    };
    let input =
        Snapshot { file, etcd, configuration, is_confirmed: invocation.arguments.is_on(YES) };
    snapshot::workflow().run(&Context::new(host, Selection::default(), input)).await
}

async fn restore(invocation: &Invocation) -> Result<()> {
    let (file, host) = (file(invocation)?, invocation.host_or_dry_run(Path::new(paths::PKI))?);
    let archive = if host.is_directory(&file) {
        restore::archive_from_directory(&host, &file)?
    } else {
        let opened =
            host.open(&file).map_err(|error| Failure::new(Code::Usage, format!("{error:#}")))?;
        Archive::verify(opened, &file)?
    };
    let work = async |session: &Session| {
        let attempt = session.found_transaction().filter(|it| it.data_swap().is_some());
        let backup = attempt.map_or_else(|| Backup::new(ChangeKind::Restore), Backup::of);
        let input = Restore {
            plan: RestorePlan::survey(&host, &archive, &backup)?,
            archive,
            socket: invocation
                .arguments
                .parsed(CRI_SOCKET)?
                .map_or_else(|| node::cri_socket(&host), Ok)?,
            is_confirmed: invocation.arguments.is_on(YES),
            assumes_members_stopped: invocation.arguments.is_on(ASSUME_MEMBERS_STOPPED),
            ignored_checks: invocation.arguments.list(IGNORE_PREFLIGHT_ERRORS).unwrap_or_default(),
            backup,
            interrupted_attempt: attempt.cloned(),
            rollout: session.rollout.clone(),
        };
        restore::workflow().run(&Context::new(host.clone(), Selection::default(), input)).await
    };
    Session::run(&host, workflow::Command::Change(ChangeKind::Restore), None, work).await
}
