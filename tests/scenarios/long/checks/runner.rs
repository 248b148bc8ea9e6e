//! Runs lists of named checks side by side, each list on a cluster of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, thread};

use super::cluster::{Cluster, Shape};
use crate::harness::Lab;

/// More clusters than this starve each other on two cores.
const CLUSTERS_AT_ONCE: usize = 3;
const CHECK_LIMIT: Duration = Duration::from_secs(360);

pub type Check = (&'static str, fn(&Cluster));
pub type Checks = (Shape, Vec<Check>);

macro_rules! checks {
    ($shape:expr, $($check:path),+ $(,)?) => {
        ($shape, vec![$((stringify!($check), $check as fn(&$crate::long::checks::cluster::Cluster))),+])
    };
}
pub(in crate::long) use checks;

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
    let Ok(cluster) = catch_unwind(AssertUnwindSafe(|| Cluster::create(lab, shape))) else {
        eprintln!("check {}: FAILED to get a cluster", checks[0].0);
        return Some(checks[0].0);
    };
    let failure = checks.iter().find(|check| !passes(&cluster, check));
    match failure {
        // This frees the cores for the other lists, and keeps the disks for the logs.
        Some(_) => cluster.power_off(),
        None => cluster.destroy(),
    }
    failure.map(|(name, _)| *name)
}

fn passes(cluster: &Cluster, (name, check): &Check) -> bool {
    let started = Instant::now();
    let (running, ended) = mpsc::channel::<()>();
    let passed = thread::scope(|scope| {
        // A panic's message starts with its thread's name.
        let thread = thread::Builder::new().name(name.to_string()).spawn_scoped(scope, move || {
            let _running = running;
            cluster.join_blank_nodes();
            check(cluster);
        });
        let is_late = ended.recv_timeout(CHECK_LIMIT) == Err(RecvTimeoutError::Timeout);
        if is_late {
            eprintln!("check {name}: not done after {CHECK_LIMIT:?}; cutting the power");
            cluster.power_off();
        }
        thread.expect("a thread").join().is_ok() && !is_late
    });
    let verdict = if passed { "ok" } else { "FAILED" };
    let (seconds, first) = (started.elapsed().as_secs(), cluster.first().name());
    eprintln!("check {name}: {verdict} after {seconds} s, on the cluster of {first}");
    passed
}
