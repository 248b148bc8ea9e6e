//! Charts, through the real helm.

use serde_json::{Value, json};

use crate::harness::addons::{BUSYBOX, PASSWORD, deployment, serving};
use crate::harness::outcome::Outcome;
use crate::harness::{ClusterConfig, Host, Lab};

const APPLY: &str = "kubestrap reconfigure --config /root/init.yaml --yes -v 1";
const HELM: &str = "helm --kubeconfig /etc/kubernetes/admin.conf --namespace greet";

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn a_chart_lives_its_life_with_helm_3() {
    live_a_life(3);
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn a_chart_lives_its_life_with_helm_4() {
    live_a_life(4);
}

fn live_a_life(major: u8) {
    let lab = Lab::acquire();
    let [cp] = &lab.hosts(["cp1"]);
    cp.write_chart("/root/hello", BUSYBOX);
    list(cp, json!({"word": "one"}));
    let init = "kubestrap init --config /root/init.yaml";
    cp.run(init).fails_with(2, "no `helm`");
    cp.assert_blank();
    cp.install_helm(major);
    run(cp, init).succeeds().stderr_has("hello is installed and ready");
    assert_eq!(
        cp.sh(&format!("{HELM} list -o json | jq -r '.[] | .name, .chart'")),
        "hello\nhello-0.1.0"
    );
    cp.kubectl("get crd greetings.lab.test");

    run(cp, APPLY).succeeds().stderr_has("nothing differs");
    run(cp, "kubestrap init phase addon hello --config /root/init.yaml").succeeds();
    cp.kubectl(r#"-n greet patch configmap settings -p '{"data":{"url":"mine"}}'"#);
    assert_eq!(
        cp.addon("hello")["drift"],
        json!(["ConfigMap greet/settings was edited: data.url"])
    );
    run(cp, APPLY).succeeds().stdout_has("undo an edit of ConfigMap greet/settings");
    assert_eq!((latest(cp).as_str(), &cp.addon("hello")["drift"]), ("1 deployed", &json!([])));

    list(cp, json!({"word": "two"}));
    run(cp, init).fails_with(2, "other values");
    run(cp, APPLY).succeeds().stdout_has("change ConfigMap greet/settings: data.word");
    assert_eq!(latest(cp), "2 deployed");

    a_broken_upgrade_is_rolled_back(cp);
    a_killed_upgrade_is_recovered(cp);
    it_is_removed_but_for_its_data(cp);
    a_killed_install_is_recovered_and_takes_over_from_manifests(cp);
}

fn list(cp: &Host, mut values: Value) {
    values["login"] = PASSWORD.into();
    let addon =
        json!({"name": "hello", "namespace": "greet", "chart": "./hello", "values": values});
    ClusterConfig::new(cp).cluster(json!({"addons": ["kube-proxy", addon]})).write_to(cp);
}

#[track_caller]
fn run(cp: &Host, line: &str) -> Outcome {
    let outcome = cp.run(line);
    assert!(!outcome.to_string().contains(PASSWORD), "{outcome}");
    outcome
}

/// The number and status of the release's latest revision.
fn latest(cp: &Host) -> String {
    cp.sh(&format!(r#"{HELM} status hello -o json | jq -r '"\(.version) \(.info.status)"'"#))
}

fn a_broken_upgrade_is_rolled_back(cp: &Host) {
    let dropped = "-n greet get configmap/extra pvc/data -o 'jsonpath={.items[*].metadata.uid}'";
    let before = cp.kubectl(dropped);
    list(cp, json!({"word": "three", "broken": true, "lean": true}));
    run(cp, &format!("{APPLY} --dry-run")).succeeds().stdout_has("remove ConfigMap greet/extra");
    run(cp, APPLY)
        .fails_with(1, "exits with code 7")
        .fails_with(1, "no way in with (hidden)")
        .fails_with(1, "Rolled back");
    assert_eq!((latest(cp).as_str(), cp.kubectl(dropped)), ("4 deployed", before));
    assert_eq!(cp.get("-n greet configmap settings")["data"]["word"], "two");
    cp.await_served("greet", "hello", "two");
    list(cp, json!({"word": "two"}));
    run(cp, APPLY).succeeds().stderr_has("nothing differs");
}

/// Only kubestrap is killed, while helm waits for a hook. helm has to end with it.
fn kill_during_the_hook(cp: &Host, signals_helm_too: bool) {
    let job = cp.spawn(APPLY);
    cp.await_kubectl("-n greet get pod hook -o name", "pod/hook");
    assert_eq!(
        cp.sh(&format!(
            "cat /proc/[0-9]*/cmdline 2>/dev/null | grep -ac '[c]{}' || true",
            &PASSWORD[1..]
        )),
        "0"
    );
    if signals_helm_too {
        job.signal("KILL")
    } else {
        drop(cp.sh("kill -KILL $(pidof kubestrap)"))
    }
    assert_ne!(job.finish().code, Some(0));
    cp.await_output("pidof helm || true", "");
    cp.kubectl("-n greet delete pod hook");
}

fn a_killed_upgrade_is_recovered(cp: &Host) {
    list(cp, json!({"word": "four", "slow": true}));
    kill_during_the_hook(cp, true);
    assert_eq!(latest(cp), "5 pending-upgrade");
    assert_eq!(cp.addon("hello")["health"], "failing");
    list(cp, json!({"word": "four", "lean": true}));
    run(cp, APPLY)
        .succeeds()
        .stdout_has("recover its release")
        .stdout_has("keep PersistentVolumeClaim greet/data");
    assert_eq!(latest(cp), "7 deployed");
    cp.await_served("greet", "hello", "four");
    assert_eq!(
        cp.kubectl("-n greet get configmap/extra pvc/data --ignore-not-found -o name"),
        "persistentvolumeclaim/data"
    );

    list(cp, json!({"word": "five", "slow": true}));
    kill_during_the_hook(cp, false);
    list(cp, json!({"word": "five"}));
    run(cp, APPLY).succeeds();
    let stored = cp.kubectl("-n kube-system get configmaps -o yaml")
        + &cp.sh("kubestrap config view; cat /var/lib/kubestrap/record.json");
    assert!(!stored.contains(PASSWORD));
    cp.await_doctor_ok();
}

fn it_is_removed_but_for_its_data(cp: &Host) {
    cp.sh("kubestrap config view >/root/viewed.yaml");
    run(cp, "kubestrap reconfigure --config /root/viewed.yaml")
        .succeeds()
        .stderr_has("nothing differs");
    // helm would not look at this.
    cp.kubectl("-n greet annotate --overwrite pvc data helm.sh/resource-policy=keep kubestrap.io/pruned-by-kubestrap-");
    ClusterConfig::new(cp).addons(&["kube-proxy"]).write_to(cp);
    run(cp, APPLY).succeeds();
    assert_eq!(cp.sh(&format!("{HELM} list -q")), "");
    let all = "-n greet get deployment/hello secret/login pvc/data crd/greetings.lab.test --ignore-not-found -o name | cut -d/ -f2";
    assert_eq!(cp.kubectl(all), "data\ngreetings.lab.test");
    assert_eq!(
        cp.kubectl("get secrets -A -o name | grep -c -e helm -e kubestrap-addon || true"),
        "0"
    );
}

fn a_killed_install_is_recovered_and_takes_over_from_manifests(cp: &Host) {
    let mut web = deployment("hello", BUSYBOX, &serving("manifests"));
    web["metadata"]["namespace"] = json!("greet");
    cp.write_objects("/root/plain.yaml", &[web]);
    ClusterConfig::new(cp)
        .cluster(json!({"addons": ["kube-proxy", {"name": "plain", "manifests": ["plain.yaml"]}]}))
        .write_to(cp);
    cp.sh(APPLY);
    let uid = || cp.get("-n greet deployment hello")["metadata"]["uid"].clone();
    let before = uid();

    list(cp, json!({"word": "six", "slow": true, "lean": true}));
    kill_during_the_hook(cp, true);
    assert_eq!(latest(cp), "1 pending-install");
    list(cp, json!({"word": "six", "lean": true}));
    run(cp, APPLY).succeeds();
    assert_eq!((latest(cp).as_str(), uid()), ("1 deployed", before));
    assert_eq!(cp.stored_addons(), ["kube-proxy", "hello"]);

    // With nothing to spare, this is an ordinary `helm uninstall`.
    ClusterConfig::new(cp).addons(&["kube-proxy"]).write_to(cp);
    run(cp, APPLY).succeeds();
    assert_eq!(
        cp.sh(&format!("{HELM} list -q")) + &cp.kubectl("-n greet get deployments -o name"),
        ""
    );
}
