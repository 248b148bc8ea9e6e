//! The commands of the model. Each decision in them is the product's own: the session's table,
//! the executor, a step's reversibility, and what etcd's membership allows.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::run::{Run, manifest};
use super::world::{Manifests, NODES, Node};
use crate::components::static_pods::Component;
use crate::etcd::{Leaving, Request};
use crate::node::record::{Action, ChangeKind, InProgress, ResetProgress, Step, Transaction};
use crate::rollout::{Effects, Executor};
use crate::workflow::admission::{Command, Unfinished};
use crate::workflow::session::recover;

const PHASE: &str = "all";

/// What the operator types, with what is wrong with it.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    Join,
    Reset,
    Remove(usize),
    RestartEtcd,
    /// Each replaces etcd, the API server and the scheduler.
    Reconfigure {
        adds_keys: bool,
        broken: Option<Component>,
    },
    Upgrade {
        broken: Option<Component>,
    },
    Restore,
    Abandon,
}

impl Order {
    fn command(self) -> Command {
        match self {
            Self::Join => Command::Join,
            Self::Reset => Command::Reset,
            Self::Remove(_) => Command::RemoveNode,
            Self::RestartEtcd => Command::Change(ChangeKind::Restart),
            Self::Reconfigure { .. } => Command::Change(ChangeKind::Reconfigure),
            Self::Upgrade { .. } => Command::Change(ChangeKind::Upgrade),
            Self::Restore => Command::Change(ChangeKind::Restore),
            Self::Abandon => Command::Abandon,
        }
    }

    /// What the refusal tells the operator to run again.
    pub fn finishing(in_progress: &InProgress) -> Self {
        match in_progress.transaction().map(|it| it.kind) {
            None => Self::Reset,
            Some(ChangeKind::Upgrade) => Self::Upgrade { broken: None },
            Some(ChangeKind::Reconfigure) => Self::Reconfigure { adds_keys: false, broken: None },
            Some(ChangeKind::Restore) => Self::Restore,
            Some(_) => Self::RestartEtcd,
        }
    }
}

pub async fn execute(run: &Run<'_>, order: Order) -> Result<()> {
    let executor = Executor::new(run, None);
    let observe = |it: &InProgress| it.transaction().map_or(Unfinished::Reset, Unfinished::of);
    let found = recover(&executor, order.command(), observe).await?;
    let result = match order {
        Order::Join => join(run),
        Order::Reset => reset(run, found).await,
        Order::Remove(other) => remove(run, other),
        Order::Abandon => abandon(run, found).await,
        _ => change(run, &executor, order, found).await,
    };
    executor.close(result).await
}

/// etcd takes a member only while all of its voters are there, and promotes it only once it runs.
fn join(run: &Run<'_>) -> Result<()> {
    let world = &mut *run.world.borrow_mut();
    let (cluster, node) = (world.clusters.len() - 1, &world.nodes[run.node]);
    ensure!(
        node.data.is_none()
            && node.manifests.is_none()
            && !node.is_cut_off
            && !node.etcd_has_crashed
    );
    let (members, with_leader) = (&world.clusters[cluster], world.in_quorum(cluster));
    ensure!(
        with_leader.len() == members.len()
            && with_leader.iter().all(|it| world.reaches(run.node, *it))
    );
    world.join(run.node, cluster);
    Ok(())
}

async fn reset(run: &Run<'_>, found: Option<InProgress>) -> Result<()> {
    let was_only_voter = matches!(found, Some(InProgress::Reset(note)) if note.was_only_voter);
    let membership = run.observe_etcd().await?;
    let has_data = run.world.borrow().nodes[run.node].data.is_some();
    let leaving = match membership.leaving(has_data, was_only_voter) {
        Leaving::Refused(why) => bail!(why),
        Leaving::RemoveMember(id) => {
            run.world.borrow_mut().remove_member(run.node, id);
            Leaving::DeleteData
        }
        other => other,
    };
    let was_only_voter = leaving == Leaving::DeleteData && membership.is_only_voter();
    let note = InProgress::Reset(ResetProgress { data_directory: None, was_only_voter });
    run.step().await;
    run.world.borrow_mut().nodes[run.node].in_progress = Some(note);
    run.step().await;
    run.world.borrow_mut().keeping_quorum(run.node, |world| world.nodes[run.node].manifests = None);
    run.step().await;
    let world = &mut *run.world.borrow_mut();
    if leaving == Leaving::DeleteData {
        world.delete_data(run.node);
    }
    let Node { is_cut_off, cannot_probe, .. } = world.nodes[run.node];
    world.nodes[run.node] = Node { is_cut_off, cannot_probe, ..Node::default() };
    Ok(())
}

fn remove(run: &Run<'_>, other: usize) -> Result<()> {
    let world = &mut *run.world.borrow_mut();
    let members = &world.clusters[world.cluster_of(run.node).context("no control plane")?];
    let (id, _) =
        *members.iter().find(|(_, at)| *at == other && other != run.node).context("no member")?;
    world.observe(run.node).may(Request::Remove(id)).require("")?;
    world.remove_member(run.node, id);
    Ok(())
}

async fn abandon(run: &Run<'_>, found: Option<InProgress>) -> Result<()> {
    let transaction = found.as_ref().and_then(InProgress::transaction);
    if transaction.and_then(Transaction::data_swap).is_some() {
        let mut world = run.world.borrow_mut();
        let node = &mut world.nodes[run.node];
        node.data = node.data.take().or(node.old_data.take());
        drop(world);
        run.put_manifests_back();
    }
    run.release_lease().await;
    run.save(transaction.and_then(|it| it.previous.clone()), Default::default())
}

async fn change(
    run: &Run<'_>,
    executor: &Executor<&Run<'_>>,
    order: Order,
    found: Option<InProgress>,
) -> Result<()> {
    let Command::Change(kind) = order.command() else { bail!("no change") };
    let is_second_restore = found.as_ref().and_then(|it| it.transaction()?.data_swap()).is_some();
    let live = run.world.borrow().nodes[run.node].manifests;
    ensure!(live.is_some() || is_second_restore, "no control plane");
    let live = live.unwrap_or_default();
    let replace_all = |next: Manifests, broken: Option<Component>| {
        let replace = |it| {
            Step::replace(
                PHASE,
                it,
                &manifest(it, live, false),
                &manifest(it, next, broken == Some(it)),
            )
        };
        let mut steps = Vec::from(Component::ALL.map(replace));
        steps[3].runs_with_previous = kind == ChangeKind::Upgrade;
        steps
    };
    let steps = match order {
        Order::Upgrade { broken } => {
            replace_all(Manifests { etcd_minor: live.etcd_minor + 1, ..live }, broken)
        }
        Order::Reconfigure { adds_keys, broken } => {
            replace_all(Manifests { has_keys: live.has_keys || adds_keys, ..live }, broken)
        }
        Order::Restore => restore_steps(run)?,
        _ => {
            let same = manifest(Component::Etcd, live, live.etcd_is_broken);
            vec![Step::restart(PHASE, Component::Etcd, same).with_nothing_to_undo()]
        }
    };
    executor.begin(Transaction::new(kind, "/backup", steps)).await?;
    executor.run_phase(PHASE).await?;
    executor.commit()?;
    run.step().await;
    Ok(())
}

fn restore_steps(run: &Run<'_>) -> Result<Vec<Step>> {
    let world = run.world.borrow();
    if let Some(data) = &world.nodes[run.node].data {
        world.observe(run.node).may(Request::Restore).require("")?;
        // A node that was away while the members changed cannot know whom to ask.
        let members = &world.clusters[data.cluster];
        let others =
            (0..NODES).filter(|it| *it != run.node && world.in_quorum(data.cluster).contains(it));
        assert!(
            data.members != *members || 2 * others.count() <= members.len(),
            "two clusters would live"
        );
    }
    let data_directory = PathBuf::new;
    let actions = [
        Action::StopControlPlane {
            node: String::new(),
            socket: Default::default(),
            data_directory: Some(data_directory()),
            replaced_files: Vec::new(),
        },
        Action::SwapData { data_directory: data_directory(), old_data: None },
        Action::WriteFiles { files: Vec::new(), summaries: Vec::new() },
    ];
    Ok(actions.map(|action| Step::new(PHASE, action)).into())
}
