//! One run of a command on a node of the model, which a kill or a signal can cut at any step.

use std::cell::{Cell, RefCell};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::world::{Manifests, World};
use crate::components::static_pods::{self, Component};
use crate::etcd::Membership;
use crate::node::record::{Action, InProgress, Settings, Step, Transaction};
use crate::report::events::Events;
use crate::rollout::Effects;

#[derive(Clone, Copy, Debug)]
pub enum Cut {
    Kill,
    Signal,
    /// Another node's member dies while this run is at work.
    CrashOf(usize),
}

pub struct Run<'a> {
    pub world: &'a RefCell<World>,
    pub node: usize,
    pub events: Events,
    /// After this many more steps.
    pub cut: Cell<Option<(usize, Cut)>>,
    pub is_killed: Cell<bool>,
}

pub fn manifest(component: Component, manifests: Manifests, is_broken: bool) -> Value {
    let has_keys = component == Component::ApiServer && manifests.has_keys;
    let flags =
        Vec::from_iter(has_keys.then(|| format!("--{}=/keys", static_pods::ENCRYPTION_FLAG)));
    let container =
        json!({"image": format!("etcd:3.{}.0", manifests.etcd_minor), "command": flags});
    json!({"spec": {"containers": [container]}, "minor": manifests.etcd_minor, "keys": has_keys, "broken": is_broken})
}

impl Run<'_> {
    /// A killed run never returns from here.
    pub async fn step(&self) {
        match self.cut.take() {
            Some((0, Cut::Kill)) => self.is_killed.set(true),
            Some((0, Cut::Signal)) => self.events.interrupt().simulate_sigterm(),
            Some((0, Cut::CrashOf(node))) if node != self.node => {
                self.world.borrow_mut().nodes[node].etcd_has_crashed = true;
            }
            Some((steps @ 1.., cut)) => self.cut.set(Some((steps - 1, cut))),
            _ => {}
        }
        if self.is_killed.get() {
            std::future::pending::<()>().await;
        }
    }

    fn replace(&self, component: Component, change: impl FnOnce(&mut Manifests)) -> Result<()> {
        let world = &mut *self.world.borrow_mut();
        let is_allowed = world.lease == Some(self.node) || !world.takes_writes_from(self.node);
        assert!(is_allowed, "a component restarted without the Lease");
        let mut manifests =
            world.nodes[self.node].manifests.ok_or(anyhow::anyhow!("no manifests"))?;
        if component == Component::Etcd {
            world.restart_etcd(self.node);
        }
        change(&mut manifests);
        world.write_manifests(self.node, manifests);
        Ok(())
    }

    pub fn put_manifests_back(&self) {
        let world = &mut *self.world.borrow_mut();
        if let (None, Some(saved)) =
            (world.nodes[self.node].manifests, world.nodes[self.node].saved_manifests)
        {
            world.write_manifests(self.node, saved);
        }
    }

    fn swap_data(&self) {
        let world = &mut *self.world.borrow_mut();
        let node = &mut world.nodes[self.node];
        node.old_data = node.data.take().or(node.old_data.take());
    }
}

impl Effects for &Run<'_> {
    fn events(&self) -> &Events {
        &self.events
    }

    fn in_progress(&self) -> Result<Option<InProgress>> {
        Ok(self.world.borrow().nodes[self.node].in_progress.clone())
    }

    fn save(&self, in_progress: Option<InProgress>, _: Settings) -> Result<()> {
        self.world.borrow_mut().nodes[self.node].in_progress = in_progress;
        Ok(())
    }

    async fn back_up(&self, _: &Transaction) -> Result<()> {
        self.step().await;
        let node = &mut self.world.borrow_mut().nodes[self.node];
        node.saved_manifests = node.manifests.or(node.saved_manifests);
        Ok(())
    }

    async fn observe_etcd(&self) -> Result<Membership> {
        self.step().await;
        Ok(self.world.borrow().observe(self.node))
    }

    async fn require_usable_files(&self, _: &Transaction) -> Result<()> {
        Ok(())
    }

    async fn etcd_is_full(&self) -> bool {
        self.world.borrow().is_full
    }

    async fn hold_lease(&self, _: &Transaction) -> Result<()> {
        self.step().await;
        let world = &mut *self.world.borrow_mut();
        if world.takes_writes_from(self.node) {
            ensure!(
                world.lease.is_none_or(|holder| holder == self.node),
                "another node has the Lease"
            );
            world.lease = Some(self.node);
        }
        Ok(())
    }

    async fn release_lease(&self) {
        self.step().await;
        let world = &mut *self.world.borrow_mut();
        if world.takes_writes_from(self.node) {
            world.lease.take_if(|holder| *holder == self.node);
        }
    }

    async fn await_node(&self, _: &Transaction) -> Result<()> {
        self.step().await;
        Ok(())
    }

    fn was_modified_externally(&self, _: &Transaction) -> Result<bool> {
        Ok(false)
    }

    async fn apply(&self, _: &Transaction, actions: &[Action]) -> Result<()> {
        for action in actions {
            match action {
                Action::ReplaceComponent { component, manifest, .. } => {
                    self.replace(*component, |it| match component {
                        Component::Etcd => {
                            it.etcd_minor = manifest["minor"].as_u64().expect("a minor");
                            it.etcd_is_broken = manifest["broken"] == true;
                        }
                        Component::ApiServer => it.has_keys = manifest["keys"] == true,
                        _ => {}
                    })?;
                    self.step().await;
                    ensure!(manifest["broken"] == false, "{component} does not become healthy");
                }
                Action::StopControlPlane { .. } => {
                    self.world.borrow_mut().nodes[self.node].manifests = None
                }
                Action::SwapData { .. } => {
                    self.swap_data();
                    self.step().await;
                    self.world.borrow_mut().start_cluster(self.node);
                }
                Action::WriteFiles { .. } => self.put_manifests_back(),
                _ => {}
            }
        }
        self.step().await;
        Ok(())
    }

    async fn undo(&self, _: &Transaction, action: &Action) -> Result<()> {
        let saved = self.world.borrow().nodes[self.node].saved_manifests.unwrap_or_default();
        match action {
            Action::ReplaceComponent { component, .. } => {
                self.replace(*component, |it| match component {
                    Component::Etcd => *it = Manifests { has_keys: it.has_keys, ..saved },
                    Component::ApiServer => it.has_keys = saved.has_keys,
                    _ => {}
                })?
            }
            Action::StopControlPlane { .. } => self.put_manifests_back(),
            _ => {}
        }
        Ok(())
    }

    async fn await_undone(&self, _: &Transaction, _: &Action) -> Result<()> {
        self.step().await;
        Ok(())
    }

    async fn may_have_started(&self, _: &Transaction, _: &Step) -> bool {
        let node = &self.world.borrow().nodes[self.node];
        node.manifests != node.saved_manifests
    }
}
