//! Stops the kubelet, and removes its Pods, its mounts and the node's files.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::leftovers::{self, Places};
use super::{Context, disposable, pods, remove_etcd_member};
use crate::io::host::{FileMode, Kept, paths};
use crate::io::wait::{PollResult, Wait};
use crate::node;
use crate::node::record::{Record, ResetProgress};
use crate::pki::KubeconfigFile;
use crate::report::error::{Code, Failure, Report};

const RUNTIME_START: Duration = Duration::from_secs(5);

pub async fn run(context: &Context) -> Result<()> {
    let (host, config) = (&context.host, &context.input.config);
    let directories = directories_to_empty(context)?;
    remove_etcd_member::check_skipping(context).await?;
    let places = Places::observe(context);

    // Stopping half way would leave containers running on files that are gone.
    let _deferral = context.events.interrupt().defer();
    let is_node = node::is_in_use(host);
    if is_node {
        context.note_progress(Some(ResetProgress::default()));
    }
    node::virtual_ip::remove(host).await?;
    node::snapshot_timer::bring_in_line(host, None).await?;
    host.stop_service("kubelet").await?;
    if is_node {
        await_runtime(context).await;
    }
    if let Err(error) = remove_pods(context).await {
        context.events.detail(format!("{error:#}"));
        kill_pod_processes(context, is_node);
    }
    let mut kept = host.unmount_below(Path::new(paths::KUBELET), &config.unmount_flags).await?;
    for directory in directories {
        note_kept(&mut kept, directory, empty_but_for_node_id(context, directory));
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
        note_pods_left(context, &error, is_node).await;
    }
    // containerd loses track of a Pod if it or the kubelet is stopped at the wrong moment.
    kill_pod_processes(context, is_node);
    let state = Path::new(paths::STATE);
    // Behind a link, only the record is known to be ours.
    let removed = match host.is_link(state) {
        true => host.remove(Record::path()).map(|_| Vec::new()),
        false => host.remove_directory(state),
    };
    note_kept(&mut kept, state, removed);
    note_kept(&mut kept, paths::NODE_ID.as_ref(), host.remove(paths::NODE_ID).map(|_| Vec::new()));

    if context.input.removes_network_rules {
        remove_network_rules(context).await;
    }
    places.report(context);
    ensure!(kept.is_empty(), leftovers::incomplete(&kept));
    Ok(())
}

/// The id goes last of all. Without it and the CA, the record of this reset would pass for an earlier cluster's.
fn empty_but_for_node_id(
    Context { host, events, .. }: &Context,
    directory: &Path,
) -> Result<Vec<Kept>> {
    let is_needed = Path::new(paths::NODE_ID).starts_with(directory) && !host.is_dry_run();
    let id = host.read(paths::NODE_ID).ok().flatten().filter(|_| is_needed);
    let kept = host.empty_directory(directory)?;
    if let Some(Err(error)) = id.map(|id| host.write(paths::NODE_ID, id, FileMode::Private)) {
        events.detail(format!("{error:#}"));
    }
    Ok(kept)
}

async fn remove_network_rules(context: &Context) {
    match context.host.remove_network_rules().await {
        Ok(()) => context.events.done("removed the rules of kube-proxy and the kubelet"),
        Err(error) => context.fail_later(
            format!("kube-proxy's rules are left: {error:#}"),
            "fix that and reset again, or reboot".to_owned(),
        ),
    }
}

/// It may still be starting, after a power cut.
async fn await_runtime(context: &Context) {
    let poll = async || {
        Ok(PollResult::retry_on_error(
            context.host.runtime(&context.input.config.cri_socket).await.map(drop),
        ))
    };
    let waited = Wait::new(&context.events, "the container runtime", RUNTIME_START)
        .until_in_effect(poll)
        .await;
    waited.unwrap_or_else(|error| context.events.detail(error));
}

/// On a host that is no node of ours, such a process is another distribution's.
fn kill_pod_processes(context: &Context, is_node: bool) {
    if is_node && let killed @ 1.. = context.host.kill_pod_processes() {
        context
            .events
            .step(format!("killed {killed} processes of Pods that the runtime did not end"));
    }
}

async fn note_pods_left(context: &Context, error: &anyhow::Error, is_node: bool) {
    let Report { message, next_step, .. } = Report::from(error);
    if !is_node && context.host.runtime(&context.input.config.cri_socket).await.is_err() {
        return context.events.note(format!("no Pods were looked for: {message}"));
    }
    let step =
        format!("{}; then reset again", next_step.unwrap_or("see the runtime's log".to_owned()));
    context.fail_later(
        format!("the runtime still has this node's Pods and their networks: {message}"),
        step,
    );
}

/// Manifests come first: a kubelet that starts after a power cut then has nothing to run.
pub fn directories_to_empty(context: &Context) -> Result<Vec<&Path>> {
    let (host, config) = (&context.host, &context.input.config);
    disposable::require(host, &config.certificates_dir, "the directory of certificates").map_err(
        |refusal| {
            refusal.next_step(
                "give --cert-dir, or certificatesDir, a directory that holds nothing else",
            )
        },
    )?;
    let mut directories = vec![Path::new(paths::MANIFESTS), Path::new(paths::KUBELET)];
    let backups = Path::new(paths::BACKUPS);
    if config.cleanup_tmp_dir && host.is_link(backups) {
        let message = format!("will not empty {}: it is a link", backups.display());
        bail!(
            Failure::new(Code::InvalidConfiguration, message)
                .next_step("leave --cleanup-tmp-dir out, and delete those backups yourself")
        );
    }
    directories.extend(config.cleanup_tmp_dir.then_some(backups));
    // Our own directories can be dangerous only as links to somewhere else.
    for directory in directories.iter().copied() {
        if let Some(real) = host.real_directory(directory)?.filter(|real| real != directory) {
            disposable::require(host, &real, &format!("the target of {}", directory.display()))
                .map_err(|refusal| refusal.next_step("remove that link, then reset again"))?;
        }
    }
    directories.push(&config.certificates_dir);
    Ok(directories)
}

/// Pods of the host's network go last, since taking the others' networks down may need them.
async fn remove_pods(context: &Context) -> Result<()> {
    let runtime = context.host.runtime(&context.input.config.cri_socket).await?;
    let first = pods::remove(&runtime, |pod| !pod.host_network).await;
    let removed = pods::remove(&runtime, |pod| pod.host_network).await? + first?;
    if removed > 0 {
        context.events.done("removed the Pods");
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
