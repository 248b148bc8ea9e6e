//! A dry run's directory. Files land in it laid out as kubeadm's dry run lays them out, and later
//! phases read them back in preference to the real ones. Their secrets stay in memory.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};

use super::{bounded, files, paths};
use crate::report::redaction::is_redacted;

pub struct Overlay {
    directory: PathBuf,
    /// Directories whose contents land at the top of the overlay, most specific first.
    flattened: Vec<PathBuf>,
    /// `None` for a file that the run has removed.
    planned: RefCell<BTreeMap<PathBuf, Option<Vec<u8>>>>,
    pub(super) keeps_keys: bool,
}

impl Overlay {
    /// Uses `directory` if given, else a new private one that outlives the run.
    pub fn new(directory: Option<PathBuf>, certificates: &Path) -> Result<Self> {
        let directory = match directory {
            Some(directory) => {
                files::create_directories(&directory, 0o700)
                    .with_context(|| format!("cannot create {}", directory.display()))?;
                directory
            }
            None => tempfile::Builder::new()
                .prefix("kubestrap-dry-run-")
                .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
                .tempdir()
                .context("cannot create a directory for the dry run")?
                .keep(),
        };
        let standard = [paths::PKI, paths::MANIFESTS, paths::KUBERNETES, paths::KUBELET];
        let flattened = [certificates].into_iter().chain(standard.map(Path::new));
        let flattened = flattened.map(Path::to_owned).collect();
        Ok(Self { directory, flattened, planned: RefCell::default(), keeps_keys: false })
    }

    /// For a run whose keys open nothing that exists.
    pub fn keeping_keys(self, keeps_keys: bool) -> Self {
        Self { keeps_keys, ..self }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Where the dry run keeps its version of `path`. Never outside the directory, `..` or not.
    pub(super) fn place_of(&self, path: &Path) -> PathBuf {
        let inside = self.flattened.iter().find_map(|root| path.strip_prefix(root).ok());
        let parts = inside.unwrap_or(path).components();
        let names = parts.filter(|part| matches!(part, Component::Normal(_)));
        self.directory.join(names.collect::<PathBuf>())
    }

    /// What this dry run, or an earlier one with the same directory, has made of `path`: its content,
    /// or its removal. `None` if the real file stands.
    pub(super) fn get(&self, path: &Path) -> Option<Option<Vec<u8>>> {
        let earlier = || bounded::read(self.place_of(path)).ok().filter(|it| !is_redacted(it));
        self.planned.borrow().get(path).cloned().or_else(|| earlier().map(Some))
    }

    pub(super) fn set(&self, path: &Path, content: Option<Vec<u8>>) {
        self.planned.borrow_mut().insert(path.to_owned(), content);
    }
}
