//! Stops the kubelet, and removes its Pods, its mounts and the node's files.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::leftovers::{self, Places};
use super::{Context, disposable, pods};
use crate::error::{Code, Failure};
use crate::host::{Kept, paths};
use crate::node;
use crate::node::record::{Record, ResetProgress};
use crate::pki::KubeconfigFile;
use crate::wait::{Seen, Wait};

const LONGEST_UNLISTED: Duration = Duration::from_secs(90);

pub async fn run(context: &Context) -> Result<()> {
    let (host, config) = (&context.host, &context.input.config);
    let folders = folders_to_empty(context)?;
    let places = Places::observe(host);

    // Stopping half way would leave containers running on files that are gone.
    let deferral = context.events.interrupt().defer();
    if node::is_in_use(host) {
        context.note_progress(Some(ResetProgress::default()));
    }
    if host.service_state("kubelet").await?.is_none_or(|unit| unit.installed) {
        host.stop_service("kubelet").await?;
    }
    let pods_are_removed =
        remove_pods(context).await.inspect_err(|it| warn_of_pods(context, it)).is_ok();
    let mut kept = host.unmount_below(Path::new(paths::KUBELET), &config.unmount_flags).await?;
    for folder in folders {
        note_kept(&mut kept, folder, host.empty_folder(folder));
    }
    let kubeconfigs = KubeconfigFile::ALL.map(|file| file.path(paths::KUBERNETES));
    for path in kubeconfigs
        .into_iter()
        .chain([paths::BOOTSTRAP_KUBECONFIG.into(), paths::CLUSTER_CA.into()])
    {
        note_kept(&mut kept, &path, host.remove(&path).map(|_| Vec::new()));
    }
    // A Pod that the kubelet had just asked for is listed only once the runtime has made it.
    if !host.is_dry_run()
        && let Err(error) = remove_pods(context).await
    {
        context.events.detail(format!("{error:#}"));
    }
    drop(deferral);
    if pods_are_removed && !host.is_dry_run() && host.has_pod_processes() {
        let result = await_last_pods(context).await;
        context.events.interrupt().check()?;
        result.unwrap_or_else(|error| warn_of_pods(context, &error));
    }
    let state = Path::new(paths::STATE);
    // Behind a link, only the record is known to be ours.
    let removed = match host.is_link(state) {
        true => host.remove(Record::path()).map(|_| Vec::new()),
        false => host.remove_folder(state),
    };
    note_kept(&mut kept, state, removed);

    context.events.note(places.left_alone(context));
    ensure!(kept.is_empty(), leftovers::incomplete(&kept));
    Ok(())
}

/// Manifests come first: a kubelet that starts after a power cut then has nothing to run.
pub fn folders_to_empty(context: &Context) -> Result<Vec<&Path>> {
    let (host, config) = (&context.host, &context.input.config);
    disposable::require(host, &config.certificates_dir, "the folder of certificates").map_err(
        |refusal| {
            refusal
                .next_step("give --cert-dir, or certificatesDir, a folder that holds nothing else")
        },
    )?;
    let mut folders = vec![Path::new(paths::MANIFESTS), Path::new(paths::KUBELET)];
    let backups = Path::new(paths::BACKUPS);
    if config.cleanup_tmp_dir && host.is_link(backups) {
        let message = format!("will not empty {}: it is a link", backups.display());
        bail!(
            Failure::new(Code::InvalidConfiguration, message)
                .next_step("leave --cleanup-tmp-dir out, and delete those backups yourself")
        );
    }
    folders.extend(config.cleanup_tmp_dir.then_some(backups));
    // Our own folders can be dangerous only as links to somewhere else.
    for folder in folders.iter().copied() {
        if let Some(real) = host.real_folder(folder)?.filter(|real| real != folder) {
            disposable::require(host, &real, &format!("the target of {}", folder.display()))
                .map_err(|refusal| refusal.next_step("remove that link, then reset again"))?;
        }
    }
    folders.push(&config.certificates_dir);
    Ok(folders)
}

/// If the kubelet was stopped in the middle of a Pod's start, containerd may leave that Pod running
/// and list it only after a minute.
async fn await_last_pods(context: &Context) -> Result<()> {
    let look = async || {
        remove_pods(context).await?;
        Ok(match context.host.has_pod_processes() {
            true => Seen::pending("a process runs in a Pod that the runtime does not list"),
            false => Seen::Ready(()),
        })
    };
    Wait::new(&context.events, "the last Pods to end", LONGEST_UNLISTED).until(look).await
}

fn warn_of_pods(context: &Context, error: &anyhow::Error) {
    let message = format!("{error:#}\nContainers may still be running: fix that and reset again.");
    context.events.warn("pods-not-removed", message);
}

/// Pods of the host's network go last, since taking the others' networks down may need them.
async fn remove_pods(context: &Context) -> Result<()> {
    let runtime = context.host.runtime(&context.input.config.cri_socket).await?;
    let first = pods::remove(&runtime, |pod| !pod.host_network).await;
    let removed = pods::remove(&runtime, |pod| pod.host_network).await? + first?;
    if removed > 0 && !context.host.is_dry_run() {
        context.events.step("removed the Pods");
    }
    Ok(())
}

/// One place that cannot be cleaned is no reason to leave the others.
fn note_kept(kept: &mut Vec<Kept>, path: &Path, outcome: Result<Vec<Kept>>) {
    let failed = |error: anyhow::Error| {
        vec![Kept {
            path: path.to_owned(),
            reason: format!("cannot be removed: {}", error.root_cause()),
        }]
    };
    for entry in outcome.unwrap_or_else(failed) {
        if !kept.iter().any(|known| known.path == entry.path) {
            kept.push(entry);
        }
    }
}
