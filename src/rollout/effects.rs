//! All that the executor needs of a node. It makes its decisions without touching one.

use anyhow::Result;

use crate::etcd::Membership;
use crate::node::record::{Action, InProgress, Settings, Step, Transaction};
use crate::report::events::Events;

pub trait Effects {
    fn events(&self) -> &Events;

    fn in_progress(&self) -> Result<Option<InProgress>>;
    /// Stores both in one write.
    fn save(&self, in_progress: Option<InProgress>, settings: Settings) -> Result<()>;
    /// Leaves nothing behind if it fails.
    async fn back_up(&self, transaction: &Transaction) -> Result<()>;

    /// Refuses to replace a component that could then not start, or not read its data.
    async fn require_usable_files(&self, plan: &Transaction) -> Result<()>;

    /// Waits out a short outage of another member.
    async fn observe_etcd(&self) -> Result<Membership>;
    async fn etcd_is_full(&self) -> bool;

    /// Returns without the Lease only if no API server takes writes.
    async fn hold_lease(&self, transaction: &Transaction) -> Result<()>;
    async fn release_lease(&self);

    /// Waits for what any step needs, which may still be starting after a power cut.
    async fn await_node(&self, transaction: &Transaction) -> Result<()>;
    fn was_modified_externally(&self, transaction: &Transaction) -> Result<bool>;

    /// Takes these at the same time. It may be repeated after an interruption, as `undo` may.
    async fn apply(&self, transaction: &Transaction, actions: &[Action]) -> Result<()>;
    async fn undo(&self, transaction: &Transaction, action: &Action) -> Result<()>;
    /// Waits until what `undo` has put back is healthy.
    async fn await_undone(&self, transaction: &Transaction, action: &Action) -> Result<()>;
    /// True unless it is certain that the step's component has touched no data.
    async fn may_have_started(&self, transaction: &Transaction, step: &Step) -> bool;
}
