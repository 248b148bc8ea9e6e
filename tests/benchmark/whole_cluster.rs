//! `apply` beside a script that drives kubeadm over SSH, and with many hosts.

use std::time::Instant;

use serde_json::json;

use crate::harness::Kubernetes::{V1_33, V1_34};
use crate::harness::{Fleet, Host, HostSpec, Lab, VIRTUAL_IP};
use crate::table::summary;

const BUILD_ROUNDS: usize = 3;
const SIMULATED_HOSTS: usize = 1000;

pub fn table() -> String {
    let (mut their_builds, mut our_builds) = (Vec::new(), Vec::new());
    for _ in 0..BUILD_ROUNDS {
        our_builds.push(build_with_apply(&Lab::acquire(), |_, _| ()).0);
        their_builds.push(build_with_script(&Lab::acquire(), |_, _| ()).0);
    }
    let (theirs, ours) = (summary(their_builds), summary(our_builds));
    let mut table = "| | Script | `apply` | Ratio |\n|---|---|---|---|\n".to_owned();
    table += &format!(
        "| Blank hosts to four Ready nodes, s | {} | {} | {:.2} |\n",
        theirs.1,
        ours.1,
        ours.0 / theirs.0
    );

    let (_, theirs) = build_with_script(&Lab::acquire(), upgrade_with_script);
    let (_, (ours, mut rows)) = build_with_apply(&Lab::acquire(), upgrade_with_apply);
    table += &format!(
        "| One minor upgrade, with drains and kubelets, s | {theirs:.1} | {ours:.1} | {:.2} |\n",
        ours / theirs
    );
    rows.push(("One control-plane node and 4 workers, until Ready, s", with_workers(4)));
    rows.push(("The same with 20 workers, s", with_workers(20)));
    for (name, figure) in rows {
        table += &format!("| {name} | | {figure:.1} | |\n");
    }
    table
}

pub fn timed(what: &str, work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    eprintln!("{what}: {:.1?}", started.elapsed());
    started.elapsed().as_secs_f64()
}

fn four_hosts(lab: &Lab) -> [Host<'_>; 5] {
    lab.hosts_with(["cp1", "cp2", "cp3", "w1", "laptop"], |it| it.kubernetes(V1_33))
}

pub fn await_settled(cp: &Host) {
    cp.kubectl("-n kube-system rollout status deployment/coredns --timeout=3m");
    cp.await_kubectl("-n kube-system get pods -l tier=control-plane --field-selector status.phase=Running -o name | wc -l", "12");
}

/// The seconds that it took, and what `then` returns for the cluster and its control-plane hosts.
pub fn build_with_apply<T>(lab: &Lab, then: impl FnOnce(&mut Fleet, [&Host; 3]) -> T) -> (f64, T) {
    let [cp1, cp2, cp3, w1, machine] = four_hosts(lab);
    let mut fleet = Fleet::new(&machine, &cp1);
    fleet.add("control-plane", &[&cp1, &cp2, &cp3]);
    fleet.add("worker", &[&w1]);
    let seconds = timed("apply builds", || {
        fleet.apply();
        cp1.await_ready(&[&cp1, &cp2, &cp3, &w1]);
    });
    (seconds, then(&mut fleet, [&cp1, &cp2, &cp3]))
}

/// The upgrade's seconds, and the figures that only `apply` has.
fn upgrade_with_apply(
    fleet: &mut Fleet,
    control_planes: [&Host; 3],
) -> (f64, Vec<(&'static str, f64)>) {
    let machine = fleet.machine;
    await_settled(control_planes[0]);
    let idle = timed("apply has nothing to do", || fleet.assert_nothing_to_do());
    fleet.change_cluster(json!({"kubernetesVersion": V1_34.version()}));
    let mut upgrade = 0.0;
    let upgrade_gap =
        longest_gap(machine, || upgrade = timed("apply upgrades", || drop(fleet.apply())));
    let (plan, memory) = with_simulated_hosts(fleet);
    let power_gap = longest_gap(machine, || {
        control_planes.iter().find(|it| it.holds(VIRTUAL_IP)).expect("a holder").power_off();
        machine.await_output(&format!("curl -sk -m 1 https://{VIRTUAL_IP}:6443/readyz"), "ok");
    });
    let rows = vec![
        ("Nothing to do, s", idle),
        ("Longest gap at the virtual IP in that upgrade, s", upgrade_gap),
        ("The same after a power cut, s", power_gap),
        ("Survey and plan with 1,000 simulated hosts, s", plan),
        ("Its peak memory, MB", memory),
    ];
    (upgrade, rows)
}

/// `then` gets a way to run the script, and the first host.
fn build_with_script<T>(lab: &Lab, then: impl FnOnce(&dyn Fn(&str), &Host) -> T) -> (f64, T) {
    let [cp1, cp2, cp3, w1, machine] = four_hosts(lab);
    let mut fleet = Fleet::new(&machine, &cp1);
    for host in [&cp1, &cp2, &cp3, &w1] {
        host.sh("cp /etc/systemd/system/kubelet.service /root");
    }
    fleet.add("any", &[&cp1, &cp2, &cp3, &w1]);
    fleet.change_cluster(json!({"addons": null}));
    fleet.config.write_to(&cp1);
    machine.write("/srv/script", include_str!("kubeadm-over-ssh"));
    let control_planes = [&cp1, &cp2, &cp3].map(Host::address).join(" ");
    let hosts =
        format!("{} '{control_planes}' {}", fleet.inventory["kubernetesDownloads"], w1.address());
    let run = |what: &str| {
        // A kubeadm upgrade of three nodes can outlast the limit on one command.
        machine.sh(&format!(
            "systemd-run --uid=me --remain-after-exit --unit=script bash /srv/script {what} {hosts}"
        ));
        while machine.sh("sleep 0.5; systemctl show --value -p SubState script") == "running" {}
        assert_eq!(machine.sh("systemctl show --value -p Result script"), "success");
        machine.sh("systemctl stop script");
    };
    let seconds = timed("the script builds", || {
        run(&format!("build {}", V1_33.version()));
        cp1.await_ready(&[&cp1, &cp2, &cp3, &w1]);
    });
    (seconds, then(&run, &cp1))
}

fn upgrade_with_script(run: &dyn Fn(&str), first: &Host) -> f64 {
    first.fit_corefile_to_the_lab();
    await_settled(first);
    timed("the script upgrades", || run(&format!("upgrade {}", V1_34.version())))
}

fn with_workers(count: u8) -> f64 {
    let lab = Lab::acquire();
    let [cp, machine] = lab.hosts(["cp1", "laptop"]);
    let workers: Vec<_> =
        (0..count).map(|it| lab.host(HostSpec::new(&format!("w{it}"), 20 + it))).collect();
    let workers = Vec::from_iter(&workers);
    let mut fleet = Fleet::new(&machine, &cp);
    fleet.add("control-plane", &[&cp]);
    fleet.add("worker", &workers);
    timed(&format!("{count} workers"), || {
        fleet.apply();
        cp.kubectl("wait nodes --all --for=condition=Ready --timeout=5m");
    })
}

/// The seconds and the megabytes of a dry run that would join them all.
fn with_simulated_hosts(fleet: &mut Fleet) -> (f64, f64) {
    let machine = fleet.machine;
    machine.write("/usr/local/bin/ssh", include_str!("simulated-ssh"));
    machine.sh(r#"chmod +x /usr/local/bin/ssh; kubestrap node status -o json |
        jq '.node = "NAME" | .time = "TIME" | .addresses = ["ADDRESS"] | .defaultAddress = "ADDRESS"' >/srv/blank.json"#);
    let simulated =
        (0..SIMULATED_HOSTS).map(|it| json!({"address": format!("sim-{it}"), "role": "worker"}));
    fleet.hosts().extend(simulated);
    fleet.write_to(machine);
    let line = Fleet::line("apply --dry-run")
        .replace(" kubestrap ", " time -f '%e %M' -o used kubestrap ");
    machine.run(&line).succeeds().stderr_has("1004 of 1004 hosts answer").stdout_has("join");
    let used = machine.sh("cat /home/me/used");
    let (seconds, kibibytes) = used.split_once(' ').expect("two figures");
    eprintln!("simulated hosts: {used}");
    (seconds.parse().expect("seconds"), kibibytes.parse::<f64>().expect("a size") * 1024.0 / 1e6)
}

/// The most seconds between two answers to new connections, which are tried ten times a second.
pub fn longest_gap(client: &Host, work: impl FnOnce()) -> f64 {
    let watch = client.spawn(&format!(
        "rm -f /root/stop; {{ until [ -e /root/stop ]; do
            curl -fsk --connect-timeout 0.5 -m 2 -o /dev/null https://{VIRTUAL_IP}:6443/version && echo $EPOCHREALTIME
            sleep 0.1
        done; echo $EPOCHREALTIME; }} | awk 'NR > 1 && $1 - last > most {{most = $1 - last}} {{last = $1}} END {{print most}}'"
    ));
    client.sh("sleep 1");
    work();
    client.sh("touch /root/stop");
    let gap = watch.finish().succeeds().stdout.trim().parse().expect("seconds");
    eprintln!("longest gap: {gap}");
    gap
}
