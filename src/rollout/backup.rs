//! A directory of copies of what one run is about to replace.
//!
//! Format 1: `FORMAT` holds `1`, `files/` mirrors the originals' absolute paths, and
//! `etcd.snapshot` is what etcd's snapshot call returned.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::components::static_pods::Component;
use crate::etcd::{self, Etcd};
use crate::io::host::{FileMode, Host, paths};
use crate::io::wait::{PollResult, Wait};
use crate::node::record::{Action, ChangeKind, Reversibility, Step, Transaction};

const FORMAT: &str = "1\n";
const TIME: &str = "%Y%m%dT%H%M%S%.3fZ";
const KEPT: usize = 3;

#[derive(Clone)]
pub struct Backup {
    directory: PathBuf,
}

impl Backup {
    /// Only a name: the directory appears with the first copy, so a run that changes nothing leaves none.
    /// Each kind's are pruned by themselves, so that routine changes evict no upgrade's snapshot.
    pub fn new(kind: ChangeKind) -> Self {
        Self::in_series(match kind {
            ChangeKind::Upgrade => "backup",
            ChangeKind::Reconfigure => "reconfigure",
            ChangeKind::Renew | ChangeKind::Restart => "renew",
            ChangeKind::Restore => "restore",
            ChangeKind::Stage => "stage",
            ChangeKind::SetAddress => "address",
        })
    }

    /// For a phase of init or join that is run again on a node in use.
    pub fn for_phase() -> Self {
        Self::in_series("phase")
    }

    fn in_series(series: &str) -> Self {
        let name = format!("kubestrap-{series}-{}", Timestamp::now().strftime(TIME));
        Self::at(Path::new(paths::BACKUPS).join(name))
    }

    pub fn of(transaction: &Transaction) -> Self {
        Self::at(&transaction.backup)
    }

    pub fn at(directory: impl Into<PathBuf>) -> Self {
        Self { directory: directory.into() }
    }

    pub fn require_whole(&self, host: &Host) -> Result<()> {
        let format = host.require(self.directory.join("FORMAT"))?;
        ensure!(
            format == FORMAT.as_bytes(),
            "{} needs a newer kubestrap",
            self.directory.display()
        );
        Ok(())
    }

    /// The start of its name and its time, if the name is exactly one that [`Self::new`] makes.
    pub fn series_and_time(&self) -> Option<(&str, Timestamp)> {
        let (series, text) = self.directory.file_name()?.to_str()?.rsplit_once('-')?;
        let time = DateTime::strptime(TIME, text).ok()?.to_zoned(TimeZone::UTC).ok()?.timestamp();
        (time.strftime(TIME).to_string() == text).then_some((series, time))
    }

    /// Saves what the transaction's steps replace. If that fails, nothing of it stays.
    pub(super) async fn take(&self, host: &Host, transaction: &Transaction) -> Result<()> {
        let files: Vec<_> = transaction.steps.iter().flat_map(replaced_files).collect();
        let etcd = if transaction.takes_snapshot { Etcd::on_this_node(host)? } else { None };
        if files.is_empty() {
            return Ok(());
        }
        if let Some(etcd) = &etcd {
            etcd::await_own_member(host, transaction.timeout.into()).await?;
            etcd::require_space(host, etcd.own_status().await?.database_bytes, &self.directory)?;
        }
        let place = self.directory.display();
        if host.is_dry_run() {
            host.events().step(format!("would back up to {place}"));
            return Ok(());
        }
        let is_new = !host.exists(&self.directory);
        if let Err(error) = self.fill(host, &files, etcd.as_ref(), transaction.timeout.into()).await
        {
            if is_new {
                self.remove_or_warn(host);
            }
            return Err(error);
        }
        let contents = match etcd {
            Some(_) => "manifests, certificates and a verified etcd snapshot",
            None => "the files that will change",
        };
        host.events().step(format!("saved {contents} in {place}"));
        Ok(())
    }

    async fn fill(
        &self,
        host: &Host,
        files: &[PathBuf],
        etcd: Option<&Etcd>,
        limit: Duration,
    ) -> Result<()> {
        self.create(host)?;
        if let Some(etcd) = etcd {
            // A kubelet that has just been upgraded starts every static Pod anew, at any moment.
            let save = async || match etcd.save_snapshot(host, &self.snapshot_path()).await {
                Err(error) if etcd.own_status().await.is_err() => {
                    Ok(PollResult::retry_on_error(Err(error)))
                }
                saved => saved.map(PollResult::Ready),
            };
            Wait::new(host.events(), "etcd's snapshot", limit).until(save).await?;
        }
        files.iter().try_for_each(|path| self.save(host, path))?;
        self.complete(host)
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn snapshot_path(&self) -> PathBuf {
        self.directory.join("etcd.snapshot")
    }

    /// A whole backup of what `save` puts into the directory. A dry run makes none.
    pub fn make(&self, host: &Host, save: impl FnOnce() -> Result<()>) -> Result<()> {
        if host.is_dry_run() {
            return Ok(());
        }
        self.create(host)?;
        save()?;
        self.complete(host)
    }

    /// Keeps objects that are about to be deleted, and returns where. An interrupted run's copy is the more complete one.
    pub fn save_addon(&self, host: &Host, name: &str, text: &str) -> Result<String> {
        let copy = self.directory.join(format!("addon-{name}.yaml"));
        if !host.exists(&copy) {
            self.make(host, || host.write(&copy, text, FileMode::Private).map(drop))?;
        }
        Ok(copy.display().to_string())
    }

    fn create(&self, host: &Host) -> Result<()> {
        host.create_directory(&self.directory, FileMode::Private)
    }

    /// Marks the backup as whole, and only then deletes those that it makes needless.
    pub fn complete(&self, host: &Host) -> Result<()> {
        host.write(self.directory.join("FORMAT"), FORMAT, FileMode::Private)?;
        self.prune(host);
        Ok(())
    }

    /// The last one from before a change to etcd always stays: an older etcd can read no later snapshot.
    fn prune(&self, host: &Host) {
        let Some((series, _)) = self.series_and_time() else { return };
        let is_ours = |other: &Self| {
            other.series_and_time().is_some_and(|(its_series, _)| its_series == series)
                && other.directory != self.directory
                && host.is_directory(&other.directory)
                && !host.is_link(&other.directory)
        };
        let entries =
            host.list(self.directory.parent().unwrap_or(&self.directory)).unwrap_or_default();
        let (mut newer, mut precedes_etcd_change) = (1, false);
        for other in entries.into_iter().rev().map(Self::at).filter(is_ours) {
            let is_whole = host.exists(other.directory.join("FORMAT"));
            let has_etcd =
                is_whole && host.exists(other.place_of(&Component::Etcd.manifest_path()));
            if !(is_whole && newer < KEPT || has_etcd && !precedes_etcd_change) {
                other.remove_or_warn(host);
            }
            newer += usize::from(is_whole);
            precedes_etcd_change |= has_etcd;
        }
    }

    fn remove_or_warn(&self, host: &Host) {
        let problem = match host.remove_directory(&self.directory) {
            Ok(kept) => kept.first().map(ToString::to_string),
            Err(error) => Some(format!("{error:#}")),
        };
        if let Some(problem) = problem {
            let message =
                format!("cannot delete the backup {}: {problem}", self.directory.display());
            host.events().warn("backup-not-deleted", message);
        }
    }

    /// The first copy stands: a resumed run must not replace the original with its own work.
    pub fn save(&self, host: &Host, path: &Path) -> Result<()> {
        let copy = self.place_of(path);
        if let Some(content) = host.read(path)?.filter(|_| !host.exists(&copy)) {
            host.write(copy, content, FileMode::Private)?;
        }
        Ok(())
    }

    pub fn saved(&self, host: &Host, path: &Path) -> Result<Option<Vec<u8>>> {
        host.read(self.place_of(path))
    }

    /// The original paths of all copies.
    pub fn originals(&self, host: &Host) -> Result<Vec<PathBuf>> {
        let root = self.directory.join("files");
        let (mut directories, mut found) = (vec![root.clone()], Vec::new());
        while let Some(directory) = directories.pop() {
            for entry in host.list(directory)? {
                if host.is_directory(&entry) {
                    directories.push(entry);
                } else if entry.extension().is_none_or(|ending| ending != "kubestrap-partial") {
                    found.push(Path::new("/").join(entry.strip_prefix(&root)?));
                }
            }
        }
        Ok(found)
    }

    /// Does nothing for a file that has no copy.
    pub fn restore(&self, host: &Host, path: &Path) -> Result<()> {
        let Some(saved) = self.saved(host, path)? else { return Ok(()) };
        // A rewrite never widens a mode, so this keeps that of a file that is still there.
        let file_mode = if host.exists(path) { FileMode::Public } else { FileMode::Private };
        host.write(path, saved, file_mode).map(drop)
    }

    pub(super) fn restore_missing_manifests(&self, host: &Host) -> Result<()> {
        let paths = Component::ALL.map(Component::manifest_path);
        paths.iter().filter(|it| !host.exists(it)).try_for_each(|path| self.restore(host, path))
    }

    /// Where the copy of `path` is kept.
    pub fn place_of(&self, path: &Path) -> PathBuf {
        self.directory.join("files").join(path.strip_prefix("/").unwrap_or(path))
    }
}

pub(super) fn replaced_files(step: &Step) -> Vec<PathBuf> {
    match &step.action {
        Action::WriteFiles { files, .. } => files.iter().map(|file| file.path.clone()).collect(),
        Action::ReplaceComponent { component, .. }
            if step.reversibility != Reversibility::NothingToUndo =>
        {
            vec![component.manifest_path()]
        }
        Action::StopControlPlane { replaced_files, .. } => replaced_files.clone(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::events::Recorder;

    #[test]
    fn the_first_copy_is_the_one_restored() {
        let (scratch, host) = (tempfile::tempdir().unwrap(), Host::new(&Recorder::start().0));
        let (backup, file) =
            (Backup { directory: scratch.path().join("backup") }, scratch.path().join("key"));
        for content in ["original", "half done"] {
            host.write(&file, content, FileMode::Private).unwrap();
            backup.save(&host, &file).unwrap();
        }
        assert_eq!(backup.originals(&host).unwrap(), std::slice::from_ref(&file));
        backup.restore(&host, &file).unwrap();
        assert_eq!(host.read_text(&file).unwrap().unwrap(), "original");
    }

    #[test]
    fn retries_evict_neither_whole_backups_for_broken_ones_nor_the_one_before_an_etcd_change() {
        let (scratch, host) = (tempfile::tempdir().unwrap(), Host::new(&Recorder::start().0));
        let backup = |number: u8| Backup {
            directory: scratch.path().join(format!("kubestrap-backup-200{number}0101T000000.000Z")),
        };
        host.write(backup(1).place_of(&Component::Etcd.manifest_path()), "", FileMode::Private)
            .unwrap();
        for number in 1..=7 {
            backup(number).create(&host).unwrap();
            if ![5, 6].contains(&number) {
                backup(number).complete(&host).unwrap();
            }
        }
        assert_eq!(
            host.list(scratch.path()).unwrap(),
            [1, 3, 4, 7].map(|number| backup(number).directory)
        );
    }

    #[test]
    fn pruning_deletes_only_directories_with_a_generated_name_and_follows_no_link() {
        let (scratch, host) = (tempfile::tempdir().unwrap(), Host::new(&Recorder::start().0));
        let path = |name: &str| scratch.path().join(format!("kubestrap-backup-{name}"));
        let files = [
            path("old.tgz"),
            path("20010101T000000.000Z"),
            path("mine").join("file"),
            path("20020101T000000Z").join("file"),
            path("20030101T000000.000Z.copy").join("file"),
        ];
        for file in &files {
            host.write(file, "mine", FileMode::Private).unwrap();
        }
        for link in ["offsite", "20040101T000000.000Z"] {
            std::os::unix::fs::symlink(path("mine"), path(link)).unwrap();
        }
        let before = host.list(scratch.path()).unwrap().len();
        Backup::at(path("20300101T000000.000Z")).complete(&host).unwrap();
        assert!(files.iter().all(|file| file.exists()));
        assert_eq!(host.list(scratch.path()).unwrap().len(), before + 1);
    }
}
