//! A dry run's folder. Files land in it laid out as kubeadm's dry run lays them out, and later
//! phases read them back in preference to the real ones.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};

use super::{files, paths};

pub struct Overlay {
    folder: PathBuf,
    /// Folders whose contents land at the top of the overlay, most specific first.
    flattened: Vec<PathBuf>,
    removed: RefCell<BTreeSet<PathBuf>>,
}

impl Overlay {
    /// Uses `folder` if given, else a new private one that outlives the run.
    pub fn new(folder: Option<PathBuf>, certificates: &Path) -> Result<Self> {
        let folder = match folder {
            Some(folder) => {
                files::create_folders(&folder, 0o700)
                    .with_context(|| format!("cannot create {}", folder.display()))?;
                folder
            }
            None => tempfile::Builder::new()
                .prefix("kubestrap-dry-run-")
                .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
                .tempdir()
                .context("cannot create a folder for the dry run")?
                .keep(),
        };
        let standard = [paths::PKI, paths::MANIFESTS, paths::KUBERNETES, paths::KUBELET];
        let flattened = [certificates].into_iter().chain(standard.map(Path::new));
        let flattened = flattened.map(Path::to_owned).collect();
        Ok(Self { folder, flattened, removed: RefCell::default() })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Where the dry run keeps its version of `path`. Never outside the folder, `..` or not.
    pub(super) fn place_of(&self, path: &Path) -> PathBuf {
        let inside = self.flattened.iter().find_map(|root| path.strip_prefix(root).ok());
        let parts = inside.unwrap_or(path).components();
        let names = parts.filter(|part| matches!(part, Component::Normal(_)));
        self.folder.join(names.collect::<PathBuf>())
    }

    /// The file that holds the current content of `path`, unless the dry run removed it.
    pub(super) fn source_of(&self, path: &Path) -> Option<PathBuf> {
        if self.removed.borrow().contains(path) {
            return None;
        }
        let place = self.place_of(path);
        Some(if place.is_file() { place } else { path.to_owned() })
    }

    pub(super) fn set_removed(&self, path: &Path, removed: bool) {
        if removed {
            self.removed.borrow_mut().insert(path.to_owned());
        } else {
            self.removed.borrow_mut().remove(path);
        }
    }
}
