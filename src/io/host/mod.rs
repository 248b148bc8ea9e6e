//! The only code that touches the machine. Every change is a method of [`Host`], which is how a
//! dry run cannot be forgotten: it sends files to a directory and only reports the rest.

mod aside;
mod blocking;
mod bounded;
pub mod cri;
mod files;
mod kernel;
mod kubeconfigs;
mod kubelet_unit;
mod listeners;
mod lock;
mod mounts;
mod network;
mod network_rules;
mod operation_lock;
mod overlay;
mod packages;
pub mod paths;
mod programs;
mod removal;
mod root;
mod served;
mod services;
mod space;
mod staged;
mod system;
mod units;

use std::fmt::Display;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;

pub use super::interfaces::InterfaceAddress;
pub use aside::is_kept_data;
pub use files::{FileMode, PlannedFile};
pub use listeners::Process;
pub use mounts::Kept;
pub use operation_lock::OperationLock;
pub use overlay::Overlay;
pub use packages::PackageManager;
pub use root::change_root;
pub use services::ServiceState;
pub use system::{Cgroups, architecture_of};
pub use units::{MULTI_USER, unit_path};

use crate::report::events::Events;

#[derive(Clone)]
pub struct Host {
    events: Events,
    overlay: Option<Rc<Overlay>>,
    ignores_unreadable: bool,
}

impl Host {
    pub fn new(events: &Events) -> Self {
        Self { events: events.clone(), overlay: None, ignores_unreadable: false }
    }

    pub fn dry_run(events: &Events, overlay: Overlay) -> Self {
        events.changes().start_dry_run();
        Self { events: events.clone(), overlay: Some(Rc::new(overlay)), ignores_unreadable: true }
    }

    /// Reads what this user may, and takes the rest as absent. It is for reading only.
    pub fn ignore_unreadable(events: &Events) -> Self {
        Self { ignores_unreadable: true, ..Self::new(events) }
    }

    pub fn events(&self) -> &Events {
        &self.events
    }

    pub fn is_dry_run(&self) -> bool {
        self.overlay.is_some()
    }

    pub fn dry_run_directory(&self) -> Option<&Path> {
        self.overlay.as_deref().map(Overlay::directory)
    }

    /// Makes a change for which `Host` has no method, such as one to etcd. A dry run only names it.
    pub async fn perform<T: Default>(
        &self,
        action: impl Display,
        change: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if self.only_reports(format_args!("{action}")) { Ok(T::default()) } else { change.await }
    }

    /// In a dry run, reports `action` and returns true: the caller then leaves it undone.
    /// Otherwise the run counts as having changed the node.
    fn only_reports(&self, action: std::fmt::Arguments<'_>) -> bool {
        if self.is_dry_run() {
            self.events.step(format!("would {action}"));
        } else {
            self.events.changes().note();
        }
        self.is_dry_run()
    }
}
