//! `apply` is killed, or loses its connections, again and again. Two machines take turns.

use serde_json::json;

use crate::harness::Kubernetes::{V1_33, V1_34};
use crate::harness::{Fleet, Host, Lab};

/// Each run gets up to this many steps further.
const MOST_STEPS: usize = 24;
/// The first runs get less far, so that no seed finishes without them.
const SHORT_RUNS: usize = 3;
const MOST_RUNS: usize = 40;

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn an_interrupted_apply_is_finished_from_any_machine() {
    let lab = Lab::acquire();
    let names = ["cp1", "cp2", "cp3", "w1", "laptop", "other"];
    let [cp1, cp2, cp3, w1, machine, other] = lab.hosts_with(names, |it| it.kubernetes(V1_33));
    let (mut fleet, hosts) = (Fleet::new(&machine, &cp1), [&cp1, &cp2, &cp3, &w1]);
    fleet.add("control-plane", &hosts[..3]);
    fleet.add("worker", &[&w1]);
    other.become_operators();
    hosts.iter().for_each(|host| host.admit(&other));
    let seed = std::env::var("LAB_SEED").map_or(1, |it| it.parse().expect("a number"));
    let mut random = fastrand::Rng::with_seed(seed);

    a_second_run_is_refused_and_names_the_first(&fleet, &other);
    interrupt_until_done(&fleet, &other, &hosts, &mut random);
    assert_eq!(cp1.nodes(), "cp1:v1.33.4 cp2:v1.33.4 cp3:v1.33.4 w1:v1.33.4");
    cp1.kubectl("create configmap witness");

    fleet.change_cluster(json!({"kubernetesVersion": V1_34.version()}));
    a_second_run_is_refused_and_names_the_first(&fleet, &other);
    interrupt_until_done(&fleet, &other, &hosts, &mut random);
    assert_eq!(cp1.nodes(), "cp1:v1.34.3 cp2:v1.34.3 cp3:v1.34.3 w1:v1.34.3");
    hosts[..3].iter().for_each(|it| it.assert_control_plane_runs(V1_34));
    assert_eq!(cp1.healthy_members(), "cp1 cp2 cp3");
    assert_eq!(cp1.kube_proxy_version(), V1_34.version());
    cp1.kubectl("get configmap witness");
    fleet.assert_nothing_to_do();
}

/// The first waits at its question meanwhile.
fn a_second_run_is_refused_and_names_the_first(fleet: &Fleet, other: &Host) {
    fleet.write_to(fleet.machine);
    fleet.write_to(other);
    // Only on a terminal does a question wait.
    let first = fleet.machine.spawn(&format!(
        "rm -f /root/answer; (until [ -e /root/answer ]; do sleep 0.2; done; echo n) |
            script -qec '{} -o json' /dev/null",
        Fleet::line("apply")
    ));
    assert!(first.line_with(r#""event":"question""#).is_some(), "{}", first.finish());
    other.run(&Fleet::line("apply --yes")).fails_with(1, "`apply` by me on laptop");
    fleet.machine.sh("touch /root/answer");
    first.finish().exits(1).stdout_has("not confirmed");
}

fn interrupt_until_done(fleet: &Fleet, other: &Host, hosts: &[&Host], random: &mut fastrand::Rng) {
    let machines = [other, fleet.machine];
    for run in 0..MOST_RUNS {
        let job = machines[run % 2].spawn(&Fleet::line("apply --yes"));
        let is_step = |line: &String| {
            line.starts_with('[') && !line.starts_with("[survey]") && !line.contains("waiting for")
        };
        let most_steps = if run < SHORT_RUNS { MOST_STEPS / 4 } else { MOST_STEPS };
        let Some(line) = job.lines().filter(is_step).nth(random.usize(..most_steps)) else {
            job.finish().succeeds();
            assert!(run >= SHORT_RUNS, "only {run} runs were interrupted");
            return;
        };
        let how = ["KILL", "TERM", "cut"][random.usize(..3)];
        println!("{how} at: {line}");
        match how {
            "cut" => {
                hosts.iter().for_each(|host| drop(host.sh("pkill -KILL -x sshd-session || true")))
            }
            signal => job.signal(signal),
        }
        let outcome = job.finish();
        assert!(
            how != "TERM"
                || outcome.code == Some(0)
                || outcome.stderr.contains("outcome: half done"),
            "{outcome}"
        );
    }
    panic!("{MOST_RUNS} runs did not finish it");
}
