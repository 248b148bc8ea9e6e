//! What a run has changed. Only `io/` writes here, as it makes each change.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Changes {
    is_dry_run: Cell<bool>,
    has_effects: Cell<bool>,
    files: RefCell<BTreeMap<PathBuf, FileChange>>,
    is_work_begun: Cell<bool>,
}

/// `None` stands for no file.
struct FileChange {
    before: Option<Vec<u8>>,
    after: Option<Vec<u8>>,
}

impl Changes {
    pub fn start_dry_run(&self) {
        self.is_dry_run.set(true);
    }

    pub fn is_dry_run(&self) -> bool {
        self.is_dry_run.get()
    }

    /// A change to a service, a container, an object, etcd or a directory.
    pub fn note(&self) {
        self.has_effects.set(true);
        self.is_work_begun.set(true);
    }

    /// A change that is no part of the node's state, such as an archive for the operator.
    pub fn note_outside_node(&self) {
        self.has_effects.set(true);
    }

    pub fn note_write(&self, path: &Path, before: Option<Vec<u8>>, after: &[u8]) {
        let mut files = self.files.borrow_mut();
        let change = files.entry(path.to_owned()).or_insert(FileChange { before, after: None });
        change.after = Some(after.to_owned());
        self.is_work_begun.set(true);
    }

    /// The result's `changed`. A file that ends as it began, as the record often does, is no change.
    pub fn has_any(&self) -> bool {
        self.has_effects.get() || self.files.borrow().values().any(|it| it.before != it.after)
    }

    /// Whether a failure now would leave the command's own work half done.
    pub fn is_work_begun(&self) -> bool {
        self.is_work_begun.get()
    }

    /// For changes that were an earlier command's work, or that a rollback has taken back.
    pub fn set_work_begun(&self, is_begun: bool) {
        self.is_work_begun.set(is_begun);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_counts_by_its_first_and_last_content() {
        let (changes, path) = (Changes::default(), Path::new("record"));
        changes.note_write(path, Some(b"idle".into()), b"busy");
        assert!(changes.has_any());
        changes.note_write(path, Some(b"busy".into()), b"idle");
        assert!(!changes.has_any() && changes.is_work_begun());
    }

    #[test]
    fn finishing_an_earlier_commands_work_is_a_change() {
        let changes = Changes::default();
        changes.note();
        changes.set_work_begun(false);
        assert!(changes.has_any());
    }
}
