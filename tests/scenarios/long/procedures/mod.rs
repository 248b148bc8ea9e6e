//! The staged operations, and the other procedures, on three control-plane nodes and a worker.

mod addresses;
mod encryption;
mod kubelets;
mod rotation;
mod snapshots;

use std::collections::BTreeSet;

use crate::harness::{Fleet, Host};

/// Runs `command` until it has ended. It is killed as each stage begins, and again, together with
/// its part on the hosts, once that stage has written a file. Returns the stages that were hit.
fn interrupt_in_each_stage(fleet: &Fleet, hosts: &[&Host], command: &str) -> String {
    fleet.write_to(fleet.machine);
    let (mut stages, mut half_done) = (Vec::new(), BTreeSet::new());
    loop {
        let (job, mut stage) = (fleet.machine.spawn(&Fleet::line(command)), String::new());
        let is_next_moment = |line: &String| match line.split_once("] stage ") {
            Some((_, rest)) => {
                stage = rest.split(':').next().unwrap_or_default().to_owned();
                let is_new = !stages.contains(&stage);
                stages.extend(is_new.then(|| stage.clone()));
                is_new
            }
            None => line.contains(": wrote ") && half_done.insert(stage.clone()),
        };
        let Some(line) = job.lines().find(is_next_moment) else {
            job.finish().succeeds();
            return stages.join(" ");
        };
        println!("killed at: {line}");
        job.signal("KILL");
        hosts
            .iter()
            .for_each(|host| drop(host.sh("pkill -KILL -f 'kubestrap .*operation [r]un' || true")));
        drop(job.finish());
        // A kill can come only after the last stage has ended.
        if ["clean", "retire"].contains(&stage.as_str())
            && hosts[0].json("kubestrap operation show")["operation"].is_null()
        {
            return stages.join(" ");
        }
    }
}
