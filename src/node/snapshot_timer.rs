//! The systemd timer that runs `etcd snapshot` on a control-plane node.

use std::path::Path;

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};

use super::archive::series;
use crate::config::Snapshots;
use crate::io::host::{FileMode, Host, unit_path};
use crate::report::error::{Code, Failure};

pub const TIMER: &str = "kubestrap-snapshot.timer";
pub const SERVICE: &str = "kubestrap-snapshot.service";
const TIMERS: &str = "timers.target";
/// Where systemd looks for a program.
const PROGRAM_DIRECTORIES: [&str; 4] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin"];
/// For a large snapshot, and the tries after a failed one.
const LONGEST_DELAY: SignedDuration = SignedDuration::from_hours(1);

/// Fails if this node could not keep to the schedule.
pub async fn check(host: &Host, wanted: Option<&Snapshots>) -> Result<()> {
    let Some(Snapshots { schedule, .. }) = wanted else { return Ok(()) };
    if !host.next_elapses(schedule, Timestamp::now()).await.is_ok_and(|times| times.len() > 1) {
        let message =
            format!("snapshots.schedule: systemd finds no recurring time in {schedule:?}");
        bail!(
            Failure::new(Code::InvalidConfiguration, message)
                .next_step("try it with `systemd-analyze calendar`")
        );
    }
    if !host.is_dry_run()
        && !PROGRAM_DIRECTORIES.iter().any(|it| host.exists(Path::new(it).join("kubestrap")))
    {
        bail!(
            Failure::new(Code::Preflight, "the timer for snapshots would not find kubestrap")
                .next_step("install it as /usr/local/bin/kubestrap")
        );
    }
    Ok(())
}

/// What [`bring_in_line`] would do, in words.
pub async fn difference(host: &Host, wanted: Option<&Snapshots>) -> Result<Option<&'static str>> {
    let Some(wanted) = wanted else {
        return Ok(host.exists(unit_path(SERVICE)).then_some("remove its timer"));
    };
    for (name, text) in [SERVICE, TIMER].into_iter().zip(units(wanted)) {
        if host.read_text(unit_path(name))? != Some(text) {
            return Ok(Some("set its timer"));
        }
    }
    let is_on = host.service_state(TIMER).await?.is_some_and(|it| it.running && !it.is_disabled);
    Ok((!is_on).then_some("start its timer"))
}

/// Without `wanted`, it removes the timer. The snapshots stay.
pub async fn bring_in_line(host: &Host, wanted: Option<&Snapshots>) -> Result<()> {
    if difference(host, wanted).await?.is_none() {
        return Ok(());
    }
    let Some(wanted) = wanted else {
        host.stop_service(TIMER).await?;
        host.stop_service(SERVICE).await?;
        return host.remove_units(&[TIMER, SERVICE], TIMERS).await;
    };
    host.create_directory(&wanted.directory, FileMode::Private)?;
    let [service, timer] = units(wanted);
    host.write(unit_path(SERVICE), service, FileMode::Public)?;
    host.install_unit(TIMER, &timer, TIMERS).await?;
    // systemd may have read the service with other settings.
    host.reload_units().await?;
    host.restart_service(TIMER).await?;
    host.events().done(format!(
        "snapshots are scheduled for {}, in {}",
        wanted.schedule,
        wanted.directory.display()
    ));
    Ok(())
}

/// When a snapshot was due that has not been taken.
pub async fn missed(host: &Host, wanted: &Snapshots) -> Result<Option<Timestamp>> {
    let name = series::name(host)?.unwrap_or_default();
    let newest = series::list(host, &wanted.directory, &name)?.pop().map(|(taken, _)| taken);
    let Some(since) = newest.or(host.modified(unit_path(TIMER)).ok()) else { return Ok(None) };
    let [due, next] = host.next_elapses(&wanted.schedule, since).await?[..] else {
        return Ok(None);
    };
    Ok((Timestamp::now() > next.min(due + LONGEST_DELAY)).then_some(due))
}

/// The service and the timer.
fn units(Snapshots { schedule, directory, keep, recipients }: &Snapshots) -> [String; 2] {
    let recipients: String = recipients.iter().map(|it| format!(" --recipient={it}")).collect();
    let directory = quoted(&directory.to_string_lossy());
    // Another command may hold the node's lock just then.
    let service = format!(
        "# Written by kubestrap, for `snapshots`.
[Unit]
Description=A snapshot of the Kubernetes cluster
After=kubelet.service
StartLimitIntervalSec=0

[Service]
Type=oneshot
ExecStart=kubestrap etcd snapshot {directory} --keep={keep}{recipients}
Restart=on-failure
RestartSec=2min
"
    );
    let timer = format!(
        "# Written by kubestrap, for `snapshots`.
[Unit]
Description=The schedule of the Kubernetes cluster's snapshots

[Timer]
OnCalendar={schedule}
AccuracySec=1s
Persistent=true

[Install]
WantedBy={TIMERS}
"
    );
    [service, timer]
}

/// As one word of `ExecStart`.
fn quoted(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%").replace('$', "$$")
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_directory_stays_one_word_of_text() {
        assert_eq!(super::quoted(r#"/a b/"%n$X\"#), r#""/a b/\"%%n$$X\\""#);
    }
}
