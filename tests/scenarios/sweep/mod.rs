//! Commands are cut short, and must then finish the job. This is the machinery and a sample;
//! long/sweep/ has the full sweep.

pub mod bring_up;
pub mod interruption;
pub mod plan;
pub mod rounds;

use std::thread;

use serde_json::json;

use self::plan::Plan;
use crate::harness::{ClusterConfig, Host, Lab};

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn init_join_and_reset_finish_after_a_sample_of_interruptions() {
    run_tracks(
        2 * (4 + 2),
        &[
            |lab| bring_up::init_and_reset(lab, Plan::new(1, 4), Plan::new(1, 2)),
            |lab| bring_up::worker_join_and_reset(lab, Plan::new(2, 2), Plan::new(2, 1)),
        ],
    );
}

/// Runs tracks side by side, since each mostly waits. Each has its own hosts, and returns its hits.
pub fn run_tracks(planned: usize, tracks: &[fn(&Lab) -> usize]) {
    let lab = &Lab::acquire();
    let hits: usize = thread::scope(|scope| {
        let running: Vec<_> = tracks.iter().map(|track| scope.spawn(move || track(lab))).collect();
        running.into_iter().map(|track| track.join().expect("the track passes")).sum()
    });
    println!("{hits} interruptions, all recovered");
    assert_eq!(hits, planned);
}

/// Keys that take no time to make leave more of the random moments to the other phases.
pub fn config(host: &Host) -> ClusterConfig {
    ClusterConfig::new(host)
        .addons(&["kube-proxy"])
        .cluster(json!({"encryptionAlgorithm": "ECDSA-P256"}))
}

#[track_caller]
pub fn assert_healthy(cp: &Host, nodes: &[&Host]) {
    let own = format!("--server https://{}", cp.endpoint());
    assert_eq!(cp.kubectl(&format!("{own} get --raw /readyz")), "ok");
    assert_eq!(cp.sh("curl -fsk https://127.0.0.1:{10257,10259}/healthz"), "okok");
    cp.kubectl(&format!("{own} annotate namespace kube-system --overwrite written=$RANDOM"));
    cp.await_ready(nodes);
}
