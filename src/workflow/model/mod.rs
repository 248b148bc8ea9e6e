//! Seeded histories of commands on three nodes, cut at any step, while members die and probes fail.

mod commands;
mod run;
mod world;

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use futures::FutureExt;

use crate::components::static_pods::Component;
use crate::report::events::Recorder;
use commands::Order;
use run::{Cut, Run};
use world::{NODES, World};

const HISTORIES: u64 = 12_000;
const EVENTS: usize = 12;

#[derive(Clone, Copy, Debug)]
enum Event {
    Command(Order, Option<(usize, Cut)>),
    PowerOffOrOn,
    CutOffOrReconnect,
    ProbesFailOrWork,
    EtcdCrashesOrReturns,
    AlarmOnOrOff,
    LeaseExpires,
}

#[test]
fn no_history_costs_a_quorum_or_the_data_or_leaves_no_way_out() {
    let mut succeeded = 0;
    for seed in 0..HISTORIES {
        let mut random = Rng::with_seed(seed);
        let members = random.usize(1..=NODES);
        let history: Vec<_> =
            (0..EVENTS).map(|_| (random.usize(..NODES), event(&mut random))).collect();
        match catch_unwind(AssertUnwindSafe(|| play(members, &history))) {
            Ok(count) => succeeded += count,
            Err(_) => panic!("seed {seed}, from {members} members: {history:?}"),
        }
    }
    // Refusing everything would be safe too.
    assert!(succeeded > HISTORIES, "only {succeeded} commands succeeded");
}

fn event(random: &mut Rng) -> Event {
    let suspects = [Component::Etcd, Component::ApiServer, Component::Scheduler];
    let broken = suspects.get(random.usize(..6)).copied();
    let cuts = [Cut::Kill, Cut::Kill, Cut::Signal, Cut::CrashOf(random.usize(..NODES))];
    let steps = if random.bool() { random.usize(..5) } else { random.usize(..20) };
    let cut = cuts.get(random.usize(..6)).map(|cut| (steps, *cut));
    let order = match random.usize(..20) {
        0 => return Event::PowerOffOrOn,
        1 => return Event::CutOffOrReconnect,
        2 => return Event::ProbesFailOrWork,
        3 => return Event::EtcdCrashesOrReturns,
        4 if random.bool() => return Event::AlarmOnOrOff,
        4 => return Event::LeaseExpires,
        5..8 => Order::Join,
        8..11 => Order::Reset,
        11 => Order::Remove(random.usize(..NODES)),
        12 | 13 => Order::RestartEtcd,
        14 | 15 => Order::Reconfigure { adds_keys: random.bool(), broken },
        16 | 17 => Order::Upgrade { broken },
        18 => Order::Restore,
        _ => Order::Abandon,
    };
    Event::Command(order, cut)
}

/// Returns how many commands succeeded.
fn play(members: usize, history: &[(usize, Event)]) -> u64 {
    let (world, mut succeeded) = (RefCell::new(World::new(members)), 0);
    for &(node, event) in history {
        if let Event::Command(order, cut) = event {
            succeeded += u64::from(run(&world, node, order, cut));
            continue;
        }
        let world = &mut *world.borrow_mut();
        match event {
            Event::PowerOffOrOn => world.nodes[node].is_off ^= true,
            Event::CutOffOrReconnect => world.nodes[node].is_cut_off ^= true,
            Event::ProbesFailOrWork => world.nodes[node].cannot_probe ^= true,
            Event::EtcdCrashesOrReturns => world.nodes[node].etcd_has_crashed ^= true,
            Event::AlarmOnOrOff => world.is_full ^= true,
            Event::LeaseExpires | Event::Command(..) => world.lease = None,
        }
    }
    assert_a_way_out(&world);
    succeeded
}

fn run(world: &RefCell<World>, node: usize, order: Order, cut: Option<(usize, Cut)>) -> bool {
    if world.borrow().nodes[node].is_off {
        return false;
    }
    let run = Run {
        world,
        node,
        events: Recorder::start().0,
        cut: Cell::new(cut),
        is_killed: Cell::new(false),
    };
    matches!(commands::execute(&run, order).now_or_never(), Some(Ok(())))
}

/// Once the machines are well again, the two commands that a refusal names leave nothing unfinished.
/// In a healthy cluster the first is enough.
fn assert_a_way_out(world: &RefCell<World>) {
    world.borrow_mut().is_full = false;
    for node in &mut world.borrow_mut().nodes {
        (node.is_off, node.is_cut_off, node.cannot_probe, node.etcd_has_crashed) =
            Default::default();
    }
    for node in 0..NODES {
        let unfinished = || world.borrow().nodes[node].in_progress.clone();
        let Some(in_progress) = unfinished() else { continue };
        world.borrow_mut().lease.take_if(|holder| *holder != node);
        let (order, was_healthy) =
            (Order::finishing(&in_progress), is_healthy(&world.borrow(), node));
        // The first may only roll back what was wrong, and fail for that.
        let is_finished = (0..2).any(|_| run(world, node, order, None));
        assert!(
            is_finished || !was_healthy || matches!(order, Order::Restore),
            "{order:?} cannot finish"
        );
        // One may have been unfinished beneath another.
        for _ in 0..3 {
            assert!(run(world, node, Order::Abandon, None));
        }
        assert!(unfinished().is_none(), "an operation cannot be abandoned");
        let world = world.borrow();
        assert!(
            world.lease != Some(node) || !world.takes_writes_from(node),
            "the Lease stays held"
        );
    }
}

fn is_healthy(world: &World, node: usize) -> bool {
    let all_run = |cluster: usize| world.in_quorum(cluster).len() == world.clusters[cluster].len();
    world.is_member(node) && world.cluster_of(node).is_some_and(all_run)
}
