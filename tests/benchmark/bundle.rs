//! Making and importing a bundle of 2 GB, beside copying that file.

use serde_json::json;

use crate::harness::addons::deployment;
use crate::harness::registry::{LOCAL_REGISTRY, LOGIN};
use crate::harness::{Fleet, Lab};
use crate::round::Run;

const LAYERS: u32 = 4;
const LAYER_MEGABYTES: u32 = 400;
const ROUNDS: usize = 3;

pub fn table() -> String {
    let lab = Lab::acquire();
    let [machine] = &lab.hosts(["laptop"]);
    let mut fleet = Fleet::new(machine, machine);
    machine.serve_images("v1.34|pause|coredns|etcd:3.5.16-0");
    machine.log_in_to_registry("/root");
    machine.sh(&format!(
        r#"mkdir /var/large; cd /var/large
        for n in $(seq {LAYERS}); do head -c {LAYER_MEGABYTES}M /dev/urandom >data$n; tar --remove-files -cf $n.tar data$n; done
        sha256sum ?.tar | jq -Rn --arg it $(dpkg --print-architecture) '{{architecture: $it, os: "linux", rootfs: {{type: "layers", diff_ids: [inputs | "sha256:" + .[:64]]}}}}' >config.json
        ls ?.tar | jq -Rn '[{{Config: "config.json", RepoTags: ["lab.test/large:1"], Layers: [inputs]}}]' >manifest.json
        tar -c * | ctr -n large images import --no-unpack -; cd /; rm -r /var/large
        ctr -n large images push --plain-http --user {LOGIN} {LOCAL_REGISTRY}/large:1 lab.test/large:1
        ctr -n large images remove --sync $(ctr -n large images list -q)"#
    ));
    machine.write_objects(
        "/home/me/large.yaml",
        &[deployment("large", &format!("{LOCAL_REGISTRY}/large:1"), "true")],
    );
    fleet.change_cluster(json!({"imageRepository": LOCAL_REGISTRY, "addons": ["coredns", "kube-proxy", {"name": "large", "manifests": ["large.yaml"]}]}));
    fleet.write_to(machine);

    let commands = [
        (
            "`bundle create`",
            "kubestrap bundle create /var/b.tar --config /home/me/cluster.yaml --upgrade-from v1.34.0",
        ),
        (
            "`cp` and `sync`",
            "sh -c 'cp --reflink=never /var/b.tar /var/copy.tar; sync /var/copy.tar'",
        ),
        ("`bundle import`", "kubestrap bundle import /var/b.tar"),
    ];
    let mut runs = commands.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        machine.sh("systemctl stop containerd; rm -rf /var/lib/containerd /var/b.tar /var/copy.tar; systemctl start containerd; sync -f /var");
        commands
            .iter()
            .zip(&mut runs)
            .for_each(|((_, line), runs)| runs.push(Run::of(machine, line)));
    }
    let gigabytes = machine.sh("stat -c %s /var/b.tar").parse::<f64>().expect("a size") / 1e9;
    let mut table = format!(
        "| A bundle of {gigabytes:.1} GB | Seconds, median (range) | Peak memory, MB |\n|---|---|---|\n"
    );
    for ((name, _), mut runs) in commands.into_iter().zip(runs) {
        runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let [least, middle, most] = [0, ROUNDS / 2, ROUNDS - 1].map(|index| runs[index].seconds);
        let megabytes = runs.iter().map(|it| it.megabytes).fold(0.0, f64::max);
        table += &format!("| {name} | {middle:.1} ({least:.1} to {most:.1}) | {megabytes:.0} |\n");
    }
    table
}
