//! `etcd snapshot`: one archive from which this node, and with it the cluster, can be made again.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use jiff::Timestamp;
use serde_json::json;

use crate::archive::{self, Archive, Index, Writer};
use crate::error::{Code, Failure};
use crate::etcd::{self, Etcd, Peer};
use crate::host::{Staged, Visibility};
use crate::node;
use crate::node::record::Record;
use crate::static_pods::{self, Component};
use crate::workflow::{Phase, Workflow};

pub struct Snapshot {
    /// Absolute.
    pub file: PathBuf,
    pub etcd: Etcd,
    pub configuration: String,
    pub is_confirmed: bool,
}

type Context = crate::workflow::Context<Snapshot>;

pub fn workflow() -> Workflow<Snapshot> {
    Workflow::new(vec![
        Phase::new(
            "preflight",
            "Check etcd and the free space; ask before replacing a file",
            preflight,
        ),
        Phase::new("save", "Write the archive, read it back, and only then give it its name", save),
    ])
}

async fn preflight(context: &Context) -> Result<()> {
    let (host, Snapshot { file, etcd, is_confirmed, .. }) = (&context.host, &context.input);
    let (folder, existing) = (file.parent().unwrap_or(Path::new("/")), host.metadata(file));
    if existing.as_ref().is_some_and(|it| !it.is_file()) {
        bail!(
            Failure::new(Code::Usage, format!("{} is not a file", file.display()))
                .next_step("name the archive itself, such as /backup/cluster.tar")
        );
    }
    if !host.is_folder(folder) {
        bail!(
            Failure::new(Code::Usage, format!("there is no folder {}", folder.display()))
                .next_step("create or mount it")
        );
    }
    if let Some(flaw) = flaw(context)? {
        let message = format!("{flaw}, so `etcd restore` may not be able to use this archive");
        if existing.is_some() {
            bail!(
                Failure::new(Code::Preflight, message)
                    .next_step("mend that, or name a new file so that the good one stays")
            );
        }
        context.events.warn("archive-flawed", message);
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
    remove_partial_archives(context, folder)?;
    etcd::require_space(host, status.database_bytes, folder)?;
    Ok(context.confirm(
        format!("Replace {}", file.display()),
        "--yes",
        *is_confirmed || existing.is_none(),
    )?)
}

/// A killed run leaves one, under a hidden name, and it holds Secrets.
fn remove_partial_archives(context: &Context, directory: &Path) -> Result<()> {
    for path in context.host.partial_files(directory)? {
        context.host.remove(&path)?;
        context
            .events
            .note(format!("{} was left by an interrupted run, and is deleted", path.display()));
    }
    // They were no part of the node's state.
    context.events.set_changed(false);
    Ok(())
}

fn flaw(context: &Context) -> Result<Option<String>> {
    let host = &context.host;
    let etcd = static_pods::read(host, Component::Etcd)?.unwrap_or_default();
    let missing = Component::ALL.into_iter().find(|it| !host.exists(it.manifest_path()));
    let record = Record::load(host).unwrap_or_default();
    let open = record.transaction().filter(|it| !it.is_committed() && !it.kind.only_restarts());
    Ok(open
        .map(|it| format!("`{}` has not finished on this node", it.kind.command()))
        .or(missing.map(|it| format!("{it} has no manifest")))
        .or(static_pods::flag_value(&etcd, "wal-dir").map(|_| "etcd has a --wal-dir".to_owned())))
}

async fn save(context: &Context) -> Result<()> {
    let (host, Snapshot { file, etcd, .. }) = (&context.host, &context.input);
    let (record, members) = (Record::load(host).unwrap_or_default(), etcd.members().await?);
    let index = Index {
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
    let mut files = archive::node_files(host)?;
    files.remove(file);
    let names: Vec<_> = files.iter().map(|path| path.to_string_lossy()).collect();
    context.events.facts(json!({"node": index.node, "file": file.to_string_lossy(), "revision": index.revision, "files": names}));
    if host.is_dry_run() {
        context.events.output(format!(
            "# would write {} with etcd's snapshot and:\n{}",
            file.display(),
            names.join("\n")
        ));
        return Ok(());
    }
    let mut staged = host.stage(file, Visibility::Private)?;
    let written = write(context, &mut staged, &index, files.iter());
    context
        .events
        .interrupt()
        .or_cancel(written)
        .await
        .with_context(|| format!("cannot write {}", file.display()))?;
    Archive::verify(staged.file.try_clone()?, file)?;
    let bytes = staged.file.metadata()?.len();
    context.events.interrupt().check()?;
    staged.commit()?;
    context.events.facts(json!({"bytes": bytes}));
    context.events.output(format!(
        "Saved revision {} and {} files in {} ({:.1} MB). It holds every key and Secret of the cluster: keep it safe, and off this machine.",
        index.revision, files.len(), file.display(), bytes as f64 / 1e6
    ));
    Ok(())
}

async fn write(
    context: &Context,
    staged: &mut Staged,
    index: &Index,
    files: impl Iterator<Item = &PathBuf>,
) -> Result<()> {
    let host = &context.host;
    let mut writer = Writer::new(&mut staged.file, index, &context.input.configuration)?;
    for path in files {
        writer.add_file(
            path,
            &host.require(path)?,
            host.metadata(path).map_or(0o600, |it| it.mode()),
        )?;
    }
    writer.finish(async |mut out| context.input.etcd.snapshot(&mut out).await).await
}
