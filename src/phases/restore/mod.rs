//! `etcd restore`: the cluster as an archive has it, with this node as its only control plane.

mod from_directory;
mod plan;
mod preflight;
mod result;

use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;

use crate::cluster::{access, moved_node, stored_config};
use crate::components::kubelet;
use crate::components::static_pods::Component;
use crate::config::{CriSocket, Timeouts};
use crate::etcd::{self, Rebuild, STAGING_DIRECTORY};
use crate::io::host::cri::CgroupDriver;
use crate::io::host::{FileMode, Host, PlannedFile, paths};
use crate::node;
use crate::node::archive::{Archive, sealed};
use crate::node::health::{ComponentWatch, KubeletWatch};
use crate::node::record::{Action, ChangeKind, Direction, Record, Step, Transaction};
use crate::node::relocation::Relocation;
use crate::node::snapshot_timer;
use crate::node::virtual_ip::VirtualIp;
use crate::pki::{KeyPool, Pki, Renewable};
use crate::report::error::{Code, Failure};
use crate::rollout::{Backup, RAISE_QUOTA, Rollout};
use crate::workflow::{CommandInput, Phase, Session, Workflow};
use from_directory::archive_from_directory;

pub use plan::RestorePlan;
pub use result::RestoreResult;

pub struct Options {
    pub socket: Option<CriSocket>,
    /// The node's, if it is not to have the archive's.
    pub address: Option<IpAddr>,
    pub is_confirmed: bool,
    pub assumes_members_stopped: bool,
    pub ignored_checks: Vec<String>,
}

pub struct Restore {
    pub archive: Archive,
    pub plan: RestorePlan,
    pub socket: CriSocket,
    pub options: Options,
    /// The first attempt's, if this is a later one.
    pub backup: Backup,
    pub interrupted_attempt: Option<Transaction>,
    pub rollout: Rc<Rollout>,
}

impl CommandInput for Restore {
    type Result = RestoreResult;

    fn begin(context: &Context) -> Result<()> {
        context.result().node.clone_from(&context.input.plan.node);
        context.result().taken = context.input.archive.index.taken;
        Ok(())
    }
}

type Context = crate::workflow::Context<Restore>;

pub fn workflow() -> Workflow<Restore> {
    Workflow::new(vec![
        Phase::new(
            "preflight",
            "Check this host and the old members, ask for confirmation, and pull the images",
            preflight::run,
        ),
        Phase::new("unpack", "Save this node's files, and make new data from the snapshot", unpack),
        Phase::new("stop", "Remove the manifests, and stop the control plane", stop),
        Phase::new("data", "Move the old data aside, and the new into its place", swap_data),
        Phase::new(
            "files",
            "Write the archive's files, and renew certificates that have expired",
            write_files,
        ),
        Phase::new(
            "start",
            "Start the kubelet, and wait until the control plane is healthy",
            start,
        )
        .unless_dry_run(),
    ])
}

fn transaction(context: &Context) -> Result<Transaction> {
    let Restore { plan, socket, backup, interrupted_attempt, .. } = &context.input;
    let directory = || plan.data_directory.clone();
    let has_swapped =
        interrupted_attempt.as_ref().filter(|it| matches!(it.direction, Direction::ForwardOnly));
    let old_data = match has_swapped.and_then(Transaction::data_swap) {
        Some((_, first_place)) => first_place.cloned(),
        None if etcd::has_data(&context.host, &plan.data_directory) => {
            Some(context.host.place_aside(&plan.data_directory)?)
        }
        None => None,
    };
    let mut manifests = Vec::new();
    for (path, file) in plan.files.iter().filter(|(path, _)| path.starts_with(paths::MANIFESTS)) {
        manifests.push(PlannedFile::new(path, str::from_utf8(&file.content)?, FileMode::Private));
    }
    let stop = Action::StopControlPlane {
        node: plan.node.clone(),
        socket: socket.clone(),
        data_directory: Some(directory()),
        replaced_files: plan.files.keys().cloned().collect(),
    };
    let steps = vec![
        // A kubelet would remove the container that unpacks the snapshot, since it does not know it.
        Step::new("unpack", Action::StopKubelet),
        Step::new("unpack", Action::CreateStaging { data_directory: directory() }),
        Step::new("stop", stop),
        Step::new("data", Action::SwapData { data_directory: directory(), old_data }),
        Step::new("files", Action::WriteFiles { files: manifests, summaries: Vec::new() }),
        Step::new("start", Action::StartKubelet),
    ];
    Ok(Transaction::new(ChangeKind::Restore, backup.directory(), steps))
}

async fn unpack(context: &Context) -> Result<()> {
    let Restore { backup, rollout, .. } = &context.input;
    rollout.begin(transaction(context)?).await?;
    rollout.run_phase("unpack").await?;
    context.note_done(|result| result.backup = Some(backup.directory().display().to_string()));
    context.host.perform("make new data from the snapshot", rebuild(context)).await
}

async fn rebuild(context: &Context) -> Result<()> {
    let (host, Restore { archive, plan, socket, .. }) = (&context.host, &context.input);
    let snapshot = plan.data_directory.join(STAGING_DIRECTORY).join("etcd.snapshot");
    let runtime = host.runtime(socket).await?;
    runtime.remove_jobs().await?;
    let mut staged = host.stage(&snapshot, FileMode::Private)?;
    archive.copy_snapshot(&mut staged.file)?;
    staged.commit()?;
    let configured = if plan.kubelet.get("cgroupDriver").is_some_and(|it| it == "systemd") {
        CgroupDriver::Systemd
    } else {
        CgroupDriver::Cgroupfs
    };
    let rebuild = Rebuild {
        image: &plan.restore_image(),
        cgroup_driver: runtime.status().await?.cgroup_driver.unwrap_or(configured),
        snapshot: &snapshot,
        data: &etcd::staged_data(&plan.data_directory),
        revision: archive.index.revision,
        member: &plan.member,
    };
    rebuild.run(&runtime).await?;
    context.events.step("etcd's own tool has checked the snapshot and made the new data");
    Ok(())
}

async fn stop(context: &Context) -> Result<()> {
    context.input.rollout.run_phase("stop").await
}

async fn swap_data(context: &Context) -> Result<()> {
    let rollout = &context.input.rollout;
    rollout.run_phase("data").await?;
    let transaction = rollout.transaction();
    if let Some((_, Some(place))) = transaction.as_ref().and_then(Transaction::data_swap) {
        context.note_done(|result| result.old_data = Some(place.display().to_string()));
        context.events.done(format!(
            "the old data is in {}; delete it once no recovery can need it",
            place.display()
        ));
    }
    Ok(())
}

/// The archive is the store of these files, so the transaction holds only the manifests, which go last.
async fn write_files(context: &Context) -> Result<()> {
    let (host, Restore { archive, plan, .. }) = (&context.host, &context.input);
    host.create_directory(paths::KUBELET, FileMode::Private)?;
    host.create_directory(paths::MANIFESTS, FileMode::Private)?;
    for (path, file) in plan.files.iter().filter(|(path, _)| !path.starts_with(paths::MANIFESTS)) {
        let directories: Vec<_> = path.ancestors().skip(1).collect();
        let mut file_mode = file.file_mode();
        for directory in directories.into_iter().rev() {
            let mode = archive.index.directory_modes.get(directory).copied().unwrap_or(0o700);
            host.create_directory_with_mode(directory, mode)?;
            // The directory kept others out, and the one that this host has already does not.
            if host.metadata(directory).is_some_and(|it| it.mode() & !mode & 0o011 != 0) {
                file_mode = FileMode::Private;
            }
        }
        kubelet::write_credential(host, path, &file.content, file_mode)?;
        if file.is_executable() {
            host.make_executable(path)?;
        }
    }
    kubelet::keep_name(host, &plan.node)?;
    node::enable_units(host, &context.input.socket).await?;
    let keys = KeyPool::new(plan.cluster.key_algorithm());
    let pki = Pki::new(host, &plan.cluster, &keys)
        .following_old_certificates(archive.configuration.is_empty());
    for what in Renewable::all_and_the_kubelets()
        .filter(|what| pki.ends_within(1, *what, paths::KUBERNETES))
    {
        pki.renew(what, paths::KUBERNETES).await?;
    }
    if let Some(Relocation { old, new }) = plan.relocation {
        host.write_all(&pki.reissue_for_address(old, new, false)?)?;
        context.events.step(format!("reissued the certificates for {new}"));
    }
    context.input.rollout.run_phase("files").await?;
    let index = archive.index.clone();
    Record::update(host, |record| {
        record.configuration = index.recorded_configuration.filter(|_| plan.is_source_node);
        if plan.is_source_node {
            (record.patches, record.manifests) = (index.patches, index.rendered_manifests);
        }
        plan.relocation.inspect(|it| it.in_record(record));
    })?;
    context.events.step(format!("wrote {} files", plan.files.len()));
    Ok(())
}

async fn start(context: &Context) -> Result<()> {
    let host = &context.host;
    let Restore { archive, plan, socket, .. } = &context.input;
    let timeouts = Timeouts::default();
    context.input.rollout.run_phase("start").await?;
    // The node is whole from here on, so whatever else it needs must not be refused.
    context.input.rollout.commit()?;
    KubeletWatch::new(host).until_healthy(timeouts.kubelet_health_check).await?;
    let watch =
        ComponentWatch::new(host, socket, &Component::ALL, &node::admin_kubeconfig(host)?).await?;
    watch.until_healthy(timeouts.control_plane_component_health_check).await?;
    if etcd::is_full(host).await {
        let message = format!(
            "the snapshot is of a full etcd (alarm NOSPACE), so the cluster takes no writes; {RAISE_QUOTA}"
        );
        context.events.warn("etcd-alarm", message);
    }
    if let Err(error) = start_units(host, plan).await {
        let message = format!(
            "the timer for snapshots or the virtual IP is not set up: {error:#}\n\
             Fix that, and run `kubestrap reconfigure` or `kubestrap init phase addon virtual-ip`."
        );
        context.events.warn("units-not-started", message);
    }
    if let Some(relocation) = plan.relocation {
        moved_node::announce(host, Some(relocation.old)).await?;
    }
    let members = &archive.index.members;
    let others =
        members.iter().filter(|it| it.urls != plan.member.urls && it.name != plan.member.name);
    context.result().finished = Some(result::Finished {
        may_have_other_members: members.len() > 1 || plan.cluster.control_plane_endpoint.is_some(),
        others_in_archive: others.map(|it| it.name.clone()).collect(),
    });
    Ok(())
}

/// By the cluster's settings, since the archive's own copy may be from its first day.
async fn start_units(host: &Host, plan: &RestorePlan) -> Result<()> {
    let limit = Timeouts::default().kubernetes_api_call;
    let api = host.connect(&access::kubeconfig(host, None)?, limit).await?;
    let cluster = stored_config::load_for_join(&api).await?;
    snapshot_timer::bring_in_line(host, cluster.snapshots.as_ref()).await?;
    match cluster.virtual_ip() {
        Some(endpoint) => VirtualIp::plan(host, endpoint, &plan.endpoint)?.install(host).await,
        None => Ok(()),
    }
}

/// `path` is an archive, an upgrade's backup or etcd's data directory.
pub fn open(host: &Host, path: &Path, identities: Option<&[u8]>) -> Result<Archive> {
    if host.is_directory(path) {
        return archive_from_directory(host, path);
    }
    let file = host.open(path).map_err(|error| Failure::new(Code::Usage, format!("{error:#}")))?;
    Archive::verify(sealed::decrypt(host, (file, path), identities)?, path)
}

pub fn prepare(
    host: &Host,
    session: &Session,
    archive: Archive,
    options: Options,
) -> Result<Restore> {
    let attempt = session.found_transaction().filter(|it| it.data_swap().is_some());
    let backup = attempt.map_or_else(|| Backup::new(ChangeKind::Restore), Backup::of);
    Ok(Restore {
        plan: RestorePlan::survey(host, &archive, &backup, options.address)?,
        archive,
        socket: options.socket.clone().map_or_else(|| node::cri_socket(host), Ok)?,
        options,
        backup,
        interrupted_attempt: attempt.cloned(),
        rollout: session.rollout.clone(),
    })
}
