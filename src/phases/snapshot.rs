//! `etcd snapshot`: one archive from which this node, and with it the cluster, can be made again.

use std::fs::File;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::cluster::live_config::LiveConfig;
use crate::cluster::{encryption, operation};
use crate::components::static_pods::{self, Component};
use crate::config::Recipient;
use crate::etcd::{self, Etcd, Peer};
use crate::io::host::{Host, paths};
use crate::node::archive::{self, Archive, Index, Writer, sealed, series};
use crate::node::record::Record;
use crate::node::{self, health, settings};
use crate::phases::reconfigure;
use crate::report::error::{Code, Failure, Report};
use crate::report::result::CommandResult;
use crate::workflow::{CommandInput, Phase, Workflow};

pub struct Snapshot {
    /// Absolute.
    pub file: PathBuf,
    pub etcd: Etcd,
    pub configuration: String,
    pub is_confirmed: bool,
    pub recipients: Vec<Recipient>,
    /// For one of a series, how many of that to keep.
    pub keep: Option<NonZeroUsize>,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotResult {
    node: Option<String>,
    /// The archive.
    file: String,
    /// etcd's revision when the snapshot began.
    revision: Option<u64>,
    /// The paths of the node's files in the archive.
    files: Vec<String>,
    /// The archive's size, once it is written.
    bytes: Option<u64>,
    /// The older archives that `--keep` has deleted.
    deleted: Vec<String>,
    #[serde(skip)]
    is_restorable: bool,
}

impl CommandResult for SnapshotResult {
    fn text(&self) -> Option<String> {
        let (revision, megabytes) = (self.revision?, self.bytes? as f64 / 1e6);
        self.is_restorable.then(|| format!(
            "Saved revision {revision} and {} files in {} ({megabytes:.1} MB). It holds every key and Secret of the cluster: keep it safe, and off this machine.",
            self.files.len(), self.file
        ))
    }
}

impl CommandInput for Snapshot {
    type Result = SnapshotResult;

    fn begin(context: &Context) -> Result<()> {
        context.result().file = context.input.file.display().to_string();
        Ok(())
    }
}

type Context = crate::workflow::Context<Snapshot>;

pub fn own_etcd(host: &Host) -> Result<Etcd> {
    if let Some(etcd) = Etcd::on_this_node(host)? {
        return Ok(etcd);
    }
    node::require_control_plane(host, "run this as root on one")?;
    bail!(
        Failure::new(Code::Usage, "this node runs no etcd of the cluster's own")
            .next_step("back up an external etcd with its own tools")
    )
}

/// The cluster's configuration, for the archive; with the API down, the one in the node's record.
pub async fn configuration(host: &Host) -> Result<String> {
    let error = match LiveConfig::ask_briefly(host).await {
        Ok(current) => return reconfigure::view(&current).await,
        Err(error) => error,
    };
    let message = format!(
        "cannot read the cluster's stored settings: {error:#}\nThey are in etcd's snapshot all the same."
    );
    host.events().warn("stored-settings-unread", message);
    // The session has warned if the record is unusable.
    let record = settings::current(host, Record::load(host).unwrap_or_default())?;
    Ok(record.configuration.unwrap_or_default())
}

pub fn workflow() -> Workflow<Snapshot> {
    Workflow::new(vec![
        Phase::new(
            "preflight",
            "Check etcd and the free space; ask before replacing a file",
            preflight,
        ),
        Phase::new(
            "save",
            "Write the archive under a temporary name, verify it, and rename it",
            save,
        ),
        Phase::new("prune", "With --keep, delete this node's oldest archives", prune)
            .unless(|context| context.input.keep.is_none().then_some("there is no --keep")),
    ])
}

async fn preflight(context: &Context) -> Result<()> {
    let (host, Snapshot { file, etcd, is_confirmed, recipients, keep, .. }) =
        (&context.host, &context.input);
    let (directory, existing) = (file.parent().unwrap_or(Path::new("/")), host.metadata(file));
    if existing.as_ref().is_some_and(|it| !it.is_file()) {
        bail!(
            Failure::new(Code::Usage, format!("{} is not a file", file.display()))
                .next_step("name the archive itself, such as /backup/cluster.tar")
        );
    }
    if !host.is_directory(directory) {
        bail!(
            Failure::new(Code::Usage, format!("there is no directory {}", directory.display()))
                .next_step("create or mount it")
        );
    }
    host.refuse_foreign_links(file)?;
    if let Some(problem) =
        restore_problem(context).await?.filter(|_| existing.is_some() || keep.is_some())
    {
        bail!(
            Failure::new(
                Code::Preflight,
                format!("{problem}, so `etcd restore` could not use this archive")
            )
            .next_step(match keep {
                Some(_) => "fix that; the earlier snapshots stay",
                None => "fix that, or name a new file so that the good one stays",
            })
        );
    }
    let status = etcd.own_status().await.map_err(|error| {
        Failure::new(Code::Failed, format!("this node's etcd does not answer: {error:#}")).next_step(
            "see `kubestrap doctor`. A member that has lost its peers for good can be restored from its own data: see docs/backup.md",
        )
    })?;
    if !status.alarms.is_empty() {
        let message = format!(
            "etcd has raised the alarm {}, which a restore of this archive brings back",
            status.alarms.join(", ")
        );
        context.events.warn("etcd-alarm", message);
    }
    if !status.has_leader {
        context
            .events
            .warn("etcd-no-quorum", "etcd has no quorum, so this member may lack the last writes");
    }
    // Nothing about an operation may cost the snapshot.
    if let Ok(Some(operation)) = operation::seen_from_this_node(host).await {
        let line = operation.status().line();
        let message = format!(
            "{line}, and a restore of this archive goes back to that; take another once it has ended"
        );
        context.events.warn("operation-unfinished", message);
    }
    let manifest = static_pods::read(host, Component::Etcd)?.unwrap_or_default();
    if let Some(image) = static_pods::image(&manifest).filter(|it| etcd::restore_image(it) != *it) {
        context.events.note(format!(
            "{image} has no restore tool, so a restore pulls {}; keep that in your registry too",
            etcd::restore_image(image)
        ));
    }
    // A killed run leaves its archive under a hidden name, and that holds Secrets.
    for path in host.remove_partial_files(directory)? {
        let message = format!("{} was left by an interrupted run, and is deleted", path.display());
        context.events.note(message);
    }
    // The plain copy may be on the same disk as the encrypted one.
    let bytes = status.database_bytes * if recipients.is_empty() { 1 } else { 2 };
    etcd::require_space(host, bytes, directory)?;
    if !recipients.is_empty() {
        etcd::require_space(host, bytes, sealed::SCRATCH_DIRECTORY.as_ref())?;
    }
    let question = format!("Replace {}", file.display());
    Ok(context.confirm(question, "--yes", *is_confirmed || existing.is_none())?)
}

/// Why a blank host could not be restored from what this node has now.
async fn restore_problem(context: &Context) -> Result<Option<String>> {
    let host = &context.host;
    let record = Record::load(host).unwrap_or_default();
    if let Some(open) =
        record.transaction().filter(|it| !it.is_committed() && !it.kind.only_restarts())
    {
        return Ok(Some(format!("`{}` has not finished on this node", open.kind.command())));
    }
    let mut needed = vec![vec![paths::ADMIN_KUBECONFIG.into()], health::inputs_of_kubelet(host)?];
    for component in Component::ALL {
        let Some(manifest) = static_pods::read(host, component)? else {
            return Ok(Some(format!("{component} has no manifest")));
        };
        if component == Component::Etcd && static_pods::flag_value(&manifest, "wal-dir").is_some() {
            return Ok(Some("etcd has a --wal-dir".to_owned()));
        }
        if component == Component::ApiServer
            && let Err(error) = encryption::require_own_keys(host, &manifest).await
        {
            return Ok(Some(Report::from(&error).message));
        }
        needed.push(health::inputs_of(&manifest));
    }
    Ok(needed.iter().find_map(|files| health::unusable_input(host, files)))
}

async fn save(context: &Context) -> Result<()> {
    let (host, Snapshot { file, etcd, recipients, .. }) = (&context.host, &context.input);
    let (record, members) = (Record::load(host).unwrap_or_default(), etcd.members().await?);
    let mut files = archive::node_files(host)?;
    files.remove(file);
    let index = Index {
        directory_modes: archive::directory_modes(host, &files),
        taken: Timestamp::now(),
        node: node::own_name(host)?,
        revision: etcd.own_status().await?.revision,
        members: members
            .into_iter()
            .map(|it| Peer { name: it.handle(), urls: it.peer_urls })
            .collect(),
        patches: record.patches,
        rendered_manifests: record.manifests,
        recorded_configuration: record.configuration,
    };
    let names: Vec<_> = files.iter().map(|path| path.display().to_string()).collect();
    context.result().node = Some(index.node.clone());
    context.result().revision = Some(index.revision);
    context.result().files.clone_from(&names);
    if host.is_dry_run() {
        context.events.output(format!(
            "# would write {} with etcd's snapshot and:\n{}",
            file.display(),
            names.join("\n")
        ));
        restore_problem(context).await?.inspect(|problem| {
            context.events.warn("archive-flawed", format!("{problem} (a real run would fail)"))
        });
        return Ok(());
    }
    let mut staged = host.stage_for_caller(file)?;
    let mut plain =
        if recipients.is_empty() { staged.file.try_clone()? } else { sealed::scratch_file(host)? };
    let written = write(context, &mut plain, &index, files.iter());
    context
        .events
        .interrupt()
        .or_cancel(written)
        .await
        .with_context(|| format!("cannot write {}", file.display()))?;
    Archive::verify(plain.try_clone()?, file)?;
    if !recipients.is_empty() {
        sealed::encrypt(plain, recipients, &mut staged.file)
            .with_context(|| format!("cannot write {}", file.display()))?;
    }
    let bytes = staged.file.metadata()?.len();
    context.events.interrupt().check()?;
    host.commit_for_caller(staged)?;
    context.result().bytes = Some(bytes);
    if let Some(problem) = restore_problem(context).await? {
        let message = format!(
            "{problem}, so `etcd restore` cannot use {}. The file is kept, since it has etcd's snapshot",
            file.display()
        );
        let step = "fix that, and take another; to use this one, take etcd.snapshot out with tar and restore it with etcdutl";
        bail!(Failure::new(Code::Failed, message).next_step(step));
    }
    context.result().is_restorable = true;
    Ok(())
}

/// Only once the new one is whole, so a full disk never costs the last good one.
async fn prune(context: &Context) -> Result<()> {
    let (host, Snapshot { file, keep, .. }) = (&context.host, &context.input);
    let deleted = series::prune(
        host,
        file,
        &series::begin_or_continue(host)?,
        keep.map_or(usize::MAX, NonZeroUsize::get),
    )?;
    context.note_done(|result| {
        result.deleted = deleted.iter().map(|it| it.display().to_string()).collect()
    });
    Ok(())
}

async fn write(
    context: &Context,
    out: &mut File,
    index: &Index,
    files: impl Iterator<Item = &PathBuf>,
) -> Result<()> {
    let host = &context.host;
    let mut writer = Writer::new(out, index, &context.input.configuration)?;
    for path in files {
        writer.add_file(path, &host.require(path)?, archive::mode_to_restore(host, path))?;
    }
    writer.finish(async |mut out| context.input.etcd.snapshot(&mut out).await).await
}
