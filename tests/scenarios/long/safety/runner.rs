//! Runs lists of named checks side by side, each list on a cluster of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::Instant;
use std::{env, thread};

use super::cluster::{Cluster, Shape};
use crate::harness::Lab;

/// More clusters than this starve each other on two cores.
const CLUSTERS_AT_ONCE: usize = 3;

pub type Check = (&'static str, fn(&Cluster));
pub type Checks = (Shape, Vec<Check>);

macro_rules! checks {
    ($shape:expr, $($check:path),+ $(,)?) => {
        ($shape, vec![$((stringify!($check), $check as fn(&cluster::Cluster))),+])
    };
}
pub(super) use checks;

pub fn run(lists: &[Checks]) {
    let lists = selected(lists);
    if lists.is_empty() {
        return;
    }
    let lab = Lab::acquire();
    let (queue, failed) = (Mutex::new(lists.into_iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().expect("not poisoned").next();
    thread::scope(|scope| {
        for _ in 0..CLUSTERS_AT_ONCE {
            scope.spawn(|| {
                while let Some((shape, checks)) = next() {
                    let failure = first_failure(&lab, shape, &checks);
                    failed.lock().expect("not poisoned").extend(failure);
                }
            });
        }
    });
    let failed = failed.into_inner().expect("not poisoned");
    assert!(failed.is_empty(), "these checks failed, and ended their lists: {failed:?}");
}

fn selected(lists: &[Checks]) -> Vec<Checks> {
    let Ok(wanted) = env::var("LAB_CHECK") else { return lists.to_vec() };
    let singles = lists.iter().flat_map(|(shape, checks)| checks.iter().map(|it| (*shape, *it)));
    singles
        .filter(|(_, (name, _))| wanted.split(',').any(|part| name.contains(part)))
        .map(|(shape, check)| (shape, vec![check]))
        .collect()
}

fn first_failure(lab: &Lab, shape: Shape, checks: &[Check]) -> Option<&'static str> {
    let cluster = Cluster::create(lab, shape);
    let failure = checks.iter().find(|(name, check)| {
        let started = Instant::now();
        let passed = catch_unwind(AssertUnwindSafe(|| {
            cluster.join_blank_nodes();
            check(&cluster);
        }))
        .is_ok();
        let verdict = if passed { "ok" } else { "FAILED" };
        eprintln!("check {name}: {verdict} after {:.0} s", started.elapsed().as_secs_f64());
        !passed
    });
    // Powering off frees the cores for the other lists, and keeps the disks for the logs.
    for host in cluster.into_hosts() {
        if failure.is_some() { host.power_off() } else { host.destroy() }
    }
    failure.map(|(name, _)| *name)
}
