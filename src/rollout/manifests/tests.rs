use std::path::Path;

use Component::{ApiServer, Scheduler};
use serde_json::json;

use super::*;
use crate::components::static_pods::NodeFacts;
use crate::config::kubeadm_fixtures::{self as fixtures, assert_same};
use crate::config::{ApiEndpoint, Arg, Etcd};
use crate::io::host::{Overlay, paths};
use crate::report::events::Recorder;

/// A node that the real kubeadm made, about to be upgraded.
struct Upgrade {
    node: LiveNode,
    target: ClusterConfiguration,
    recorded: BTreeMap<Component, Value>,
    patches: Patches,
}

fn made_by_kubeadm(case: &str, version: &str) -> BTreeMap<Component, Value> {
    let component = |manifest: &Value| {
        Component::ALL.into_iter().find(|it| manifest["metadata"]["name"] == it.name()).unwrap()
    };
    let manifests = fixtures::output(case, &format!("{version}.yaml"));
    manifests.into_iter().map(|manifest| (component(&manifest), manifest)).collect()
}

impl Upgrade {
    fn new(case: &str, from: &str, to: &str) -> Self {
        let config = fixtures::config(case, to);
        let endpoint = config.init.local_api_endpoint.clone();
        let observed = NodeFacts { name: "renamed".into(), endpoint, ..NodeFacts::default() };
        let node =
            LiveNode { earlier: Vec::new(), manifests: made_by_kubeadm(case, from), observed };
        Self {
            node,
            target: config.cluster,
            recorded: BTreeMap::new(),
            patches: Patches::default(),
        }
    }

    fn plain() -> Self {
        Self::new("plain", "v1.33.4", "v1.34.3")
    }

    fn live(&mut self, component: Component) -> &mut Value {
        self.node.manifests.get_mut(&component).unwrap()
    }

    fn container(&mut self, component: Component) -> &mut Value {
        &mut self.live(component)["spec"]["containers"][0]
    }

    /// Drops the flags that start with `old`, and adds `words`.
    fn edit_flags(&mut self, component: Component, old: &str, words: &[&str]) {
        let command = self.container(component)["command"].as_array_mut().unwrap();
        command.retain(|word| !word.as_str().unwrap().starts_with(old));
        command.extend(words.iter().map(|word| json!(word)));
    }

    fn change(&self, component: Component) -> Change {
        let recorded = self.recorded.get(&component);
        change(&self.node, component, &self.target, recorded, &self.patches).unwrap()
    }

    #[track_caller]
    fn untouched(&self, component: Component) -> Change {
        let change = self.change(component);
        assert_eq!([&change.edits[..], &change.conflicts].concat(), [""; 0], "{component}");
        change
    }
}

fn next_container(change: &Change) -> &Value {
    &change.next["spec"]["containers"][0]
}

fn next_flags(change: &Change) -> Vec<&str> {
    next_container(change)["command"].as_array().unwrap().iter().filter_map(Value::as_str).collect()
}

#[test]
fn an_untouched_node_has_no_edit_and_gets_what_kubeadm_would_write() {
    for (case, from, to) in [
        ("plain", "v1.32.3", "v1.33.4"),
        ("plain", "v1.33.4", "v1.34.3"),
        ("plain", "v1.34.3", "v1.34.3"),
        ("external-etcd", "v1.34.3", "v1.34.3"),
    ] {
        let upgrade = Upgrade::new(case, from, to);
        for (component, expected) in made_by_kubeadm(case, to) {
            let change = upgrade.untouched(component);
            assert_same(&expected, &change.next);
            assert_eq!(change.is_needed(), from != to);
            assert_eq!(unified_diff(&change, 3).unwrap().is_empty(), from == to);
        }
    }
}

#[test]
fn stored_extras_and_patches_are_no_edits() {
    let mut upgrade = Upgrade::new("tuned", "v1.32.3", "v1.34.3");
    let directory = fixtures::directory("tuned").join("patches");
    upgrade.patches = Patches::load(&Host::new(&Recorder::start().0), Some(&directory)).unwrap();
    for (component, expected) in made_by_kubeadm("tuned", "v1.34.3") {
        let next = Meaning::of(component, &upgrade.untouched(component).next);
        assert!(next.equals(&Meaning::of(component, &expected)), "{component}");
    }
}

#[test]
fn forgotten_patches_are_carried_as_edits() {
    let upgrade = Upgrade::new("tuned", "v1.32.3", "v1.34.3");
    for (component, expected) in made_by_kubeadm("tuned", "v1.34.3") {
        let change = upgrade.change(component);
        assert!(!change.edits.is_empty());
        // A patch replaced these stored extras, which looks as if the configuration had changed.
        let subjects = change.conflicts.iter().filter_map(|conflict| conflict.split(':').next());
        let replaced: &[&str] = match component {
            ApiServer => &["variable NO_PROXY", "volume audit"],
            Component::ControllerManager => &["volume flexvolume-dir"],
            _ => &[],
        };
        assert_eq!(subjects.collect::<Vec<_>>(), replaced);
        let [next, expected] = [&change.next, &expected].map(|it| Meaning::of(component, it));
        let differences = crate::report::difference::between("", &expected.tree, &next.tree);
        let differences: Vec<_> = differences.iter().map(ToString::to_string).collect();
        // The patch also deleted a stored extra, and what only the configuration has is applied.
        let applied = [r#"spec.containers.kube-apiserver.env.EMPTY.name: (not set) -> "EMPTY""#];
        assert_eq!(differences, applied[..usize::from(component == ApiServer)]);
    }
}

#[test]
fn a_named_probe_port_is_neither_an_edit_nor_a_reason_to_restart() {
    // As kubeadm 1.34 writes it for a cluster of 1.33.
    let mut upgrade = Upgrade::new("plain", "v1.34.3", "v1.34.3");
    upgrade.container(Scheduler)["image"] = json!("registry.k8s.io/kube-scheduler:v1.33.4");
    assert!(upgrade.untouched(Scheduler).is_needed());

    for manifests in [made_by_kubeadm("plain", "v1.32.3"), made_by_kubeadm("older-etcd", "v1.34.3")]
    {
        let mut upgrade = Upgrade::plain();
        let Etcd::Local(etcd) = &mut upgrade.target.etcd else { unreachable!() };
        etcd.image_tag = Some("3.5.16-0".into());
        *upgrade.live(Component::Etcd) = manifests[&Component::Etcd].clone();
        upgrade.live(Component::Etcd)["metadata"]["annotations"]
            [static_pods::HANDOVER_ANNOTATION] = json!("1");
        let change = upgrade.untouched(Component::Etcd);
        assert!(
            !change.is_needed()
                && !change.next.to_string().contains(static_pods::HANDOVER_ANNOTATION)
        );
    }
}

#[test]
fn a_joined_member_keeps_its_name_addresses_and_initial_cluster() {
    let kept = [
        "--initial-cluster=cp0=https://192.0.2.9:2380,cp1=https://192.0.2.10:2380",
        "--initial-cluster-state=existing",
        "--listen-client-urls=https://0.0.0.0:2379",
        "--name=cp1",
    ];
    let mut upgrade = Upgrade::plain();
    upgrade.edit_flags(Component::Etcd, "--initial-cluster", &kept[..2]);
    upgrade.edit_flags(Component::Etcd, "--listen-client-urls", &kept[2..3]);
    let change = upgrade.untouched(Component::Etcd);
    assert!(kept.iter().all(|flag| next_flags(&change).contains(flag)));
}

#[test]
fn other_spellings_are_no_edits() {
    let mut upgrade = Upgrade::new("plain", "v1.34.3", "v1.34.3");
    upgrade.edit_flags(Scheduler, "--leader-elect", &["--leader-elect"]);
    upgrade.edit_flags(Scheduler, "--bind-address", &[]);
    let container = upgrade.container(Scheduler);
    container["args"] = json!(["--bind-address", "127.0.0.1"]);
    container["resources"] = json!({"requests": {"cpu": 0.1}, "limits": {}});
    container["env"] = json!([]);
    upgrade.live(Scheduler)["metadata"]["creationTimestamp"] = Value::Null;
    assert!(!upgrade.untouched(Scheduler).is_needed());
    assert!(quantity::equal(&json!("1Gi"), &json!("1024Mi")));
    assert!(!quantity::equal(&json!("1Gi"), &json!("1G")));
}

#[test]
fn hand_edits_are_carried_and_listed() {
    let mut upgrade = Upgrade::plain();
    upgrade.edit_flags(Scheduler, "--leader-elect", &["-v", "4", "--tag=b", "--tag=a"]);
    let container = upgrade.container(Scheduler);
    container["resources"]["requests"]["cpu"] = json!("1");
    container["env"] = json!([{"name": "GOGC", "value": "50"}]);
    container["ports"] = json!([{"name": "metrics", "containerPort": 10259}]);
    let volume = json!({"name": "a", "emptyDir": {}});
    upgrade.live(Scheduler)["spec"]["volumes"].as_array_mut().unwrap().insert(0, volume.clone());

    let mut change = upgrade.change(Scheduler);
    change.edits.sort();
    let expected = [
        "flag --leader-elect: removed",
        "flag --tag: added as --tag=b --tag=a",
        "flag --v: added as --v=4",
        r#"port 10259/TCP: added as {"name":"metrics","containerPort":10259}"#,
        r#"resources.requests.cpu: changed from "100m" to "1""#,
        r#"variable GOGC: added as "50""#,
        r#"volume a: added as {"name":"a","emptyDir":{}}"#,
    ];
    assert_eq!(
        (change.edits.clone(), change.conflicts.len()),
        (expected.map(String::from).into(), 0)
    );
    assert!(next_flags(&change).ends_with(&["--v=4", "--tag=b", "--tag=a"]));
    assert!(!next_flags(&change).contains(&"--leader-elect=true"));
    assert_eq!(change.next["spec"]["volumes"][1], volume);
    assert_eq!(next_container(&change)["ports"].as_array().unwrap().len(), 1);
    assert_eq!(next_container(&change)["livenessProbe"]["httpGet"]["port"], 10259);
    assert_eq!(crate::components::static_pods::image_version(&change.next), "1.34.3".parse().ok());

    // And again in the upgrade after it.
    *upgrade.live(Scheduler) = change.next;
    upgrade.recorded.insert(Scheduler, change.rendered);
    let again = upgrade.change(Scheduler);
    assert_eq!((again.edits.len(), again.is_needed()), (expected.len(), false));
}

#[test]
fn only_a_record_tells_a_changed_setting_from_a_conflict() {
    let mut upgrade = Upgrade::plain();
    upgrade.target.scheduler.extra_args = "v=2".parse().unwrap();
    assert!(next_flags(&upgrade.untouched(Scheduler)).contains(&"--v=2"));

    upgrade.edit_flags(Scheduler, "--v", &["--v=4"]);
    let conflict = "flag --v: was (not set), is --v=4 on this node, and would become --v=2";
    assert_eq!(upgrade.change(Scheduler).conflicts, [conflict]);

    upgrade.recorded = upgrade.node.manifests.clone();
    assert!(next_flags(&upgrade.untouched(Scheduler)).contains(&"--v=2"));

    // A record from before an upgrade by kubeadm says nothing of today's manifest.
    upgrade.container(Scheduler)["image"] = json!("registry.k8s.io/kube-scheduler:v1.33.5");
    assert_eq!(upgrade.change(Scheduler).conflicts, [conflict]);
}

#[test]
fn an_edited_flag_that_the_new_version_drops_is_a_conflict() {
    let mut upgrade = Upgrade::plain();
    let flag = "--experimental-watch-progress-notify-interval";
    upgrade.edit_flags(Component::Etcd, flag, &[flag, "1s"]);
    assert_eq!(upgrade.change(Component::Etcd).conflicts.len(), 1);
}

#[test]
fn another_repository_is_applied_but_an_edited_image_is_a_conflict() {
    for (case, from) in [("plain", "v1.33.4"), ("tuned", "v1.32.3")] {
        let mut upgrade = Upgrade::new(case, from, "v1.34.3");
        upgrade.target.image_repository = "mirror.example:5000/k8s".into();
        for change in Component::ALL.map(|component| upgrade.change(component)) {
            assert!(!change.conflicts.iter().any(|conflict| conflict.starts_with("image:")));
            assert!(
                static_pods::image(&change.next).unwrap().starts_with("mirror.example:5000/k8s/")
            );
        }
    }
    for image in [
        "mine.example/kube-scheduler:v1.33.4",
        "registry.k8s.io/kube-scheduler:v1.33.4-fixed",
        "registry.k8s.io/kube-scheduler:latest",
        "registry.k8s.io/kube-scheduler@sha256:00",
    ] {
        for to in ["v1.33.4", "v1.34.3"] {
            let mut upgrade = Upgrade::new("plain", "v1.33.4", to);
            upgrade.container(Scheduler)["image"] = json!(image);
            let conflicts = upgrade.change(Scheduler).conflicts;
            assert!(conflicts.len() == 1 && conflicts[0].contains(image), "{image}: {conflicts:?}");
        }
    }
}

#[test]
fn proxies_are_kept_and_credentials_never_shown() {
    let mut upgrade = Upgrade::plain();
    upgrade.container(ApiServer)["env"] = json!([
        {"name": "HTTPS_PROXY", "value": "me:hunter2@proxy.example"},
        {"name": "NO_PROXY", "value": "old"},
        {"name": "API_TOKEN", "value": "hunter2"},
    ]);
    let flags =
        ["--a-password", "hunter2", "--url=https://me:hunter2@example.org", "--a-secret=hunter2"];
    upgrade.edit_flags(ApiServer, "--none", &flags);
    upgrade.node.observed.proxy_variables = vec![("NO_PROXY".into(), "new".into())];

    let change = upgrade.change(ApiServer);
    let values: Vec<_> =
        (0..3).map(|index| &next_container(&change)["env"][index]["value"]).collect();
    assert_eq!(values, ["me:hunter2@proxy.example", "new", "hunter2"]);
    let diff = unified_diff(&change, 1000).unwrap();
    assert!(diff.contains("\n+    image: registry.k8s.io/kube-apiserver:v1.34.3\n"), "{diff}");
    assert_eq!(change.edits.len(), 4);
    assert!(!format!("{diff}{:?}", change.edits).contains("hunter2"), "{diff}{:?}", change.edits);
}

#[test]
fn the_node_is_read_from_its_manifests_and_a_missing_one_is_named() {
    let scratch = tempfile::tempdir().unwrap();
    let overlay = Overlay::new(Some(scratch.path().to_owned()), Path::new(paths::PKI)).unwrap();
    let host = Host::dry_run(&Recorder::start().0, overlay);
    for (component, manifest) in made_by_kubeadm("external-etcd", "v1.34.3") {
        static_pods::write(&host, component, &manifest).unwrap();
    }
    let planned = |case| {
        let target = fixtures::config(case, "v1.34.3").cluster;
        plan(&host, &target, "cp1", &BTreeMap::new(), &Patches::default())
    };
    let components: Vec<_> =
        planned("external-etcd").unwrap().iter().map(|it| it.component).collect();
    assert_eq!(components, Component::ALL[1..]);
    assert!(planned("plain").unwrap_err().to_string().contains("manifests/etcd.yaml is missing"));

    static_pods::write(&host, ApiServer, &made_by_kubeadm("tuned", "v1.34.3")[&ApiServer]).unwrap();
    let node = LiveNode::read(&host, &fixtures::config("external-etcd", "v1.34.3").cluster, "cp1")
        .unwrap();
    let expected =
        ApiEndpoint { advertise_address: "2001:db8::10".parse().unwrap(), bind_port: 7443 };
    assert_eq!(node.observed.endpoint, expected);
}

#[test]
fn repeats_that_kubeadm_sorted_stay_as_they_run_through_two_upgrades() {
    let running = ["--service-account-issuer=https://a", "--service-account-issuer=https://z"];
    let mut upgrade = Upgrade::new("plain", "v1.32.3", "v1.33.4");
    upgrade.edit_flags(ApiServer, "--service-account-issuer=", &running);
    for version in ["v1.33.4", "v1.34.3"] {
        upgrade.target = fixtures::config("plain", version).cluster;
        upgrade.target.api_server.component.extra_args =
            "service-account-issuer=https://z,service-account-issuer=https://a".parse().unwrap();
        let change = upgrade.untouched(ApiServer);
        assert!(next_flags(&change).windows(2).any(|pair| pair == running), "{version}");
        upgrade.recorded.insert(ApiServer, change.rendered);
        *upgrade.live(ApiServer) = change.next;
    }
}

#[test]
fn what_an_earlier_configuration_asked_for_is_dropped_or_changed_but_a_hand_edit_stays() {
    let mut node = Upgrade::new("plain", "v1.34.3", "v1.34.3");
    node.edit_flags(Component::ApiServer, "--none", &["--dropped=1", "--changed=1", "--by-hand=1"]);
    let mut earlier = node.target.clone();
    earlier.api_server.component.extra_args.0 =
        ["dropped", "changed", "never-applied"].map(|name| Arg::new(name, "1")).into();
    node.target.api_server.component.extra_args.0 =
        vec![Arg::new("changed", "2"), Arg::new("never-applied", "1")];
    node.node.earlier = vec![node.target.clone(), earlier];

    let change = node.change(Component::ApiServer);

    assert_eq!(
        (&change.edits[..], change.conflicts.len()),
        (&["flag --by-hand: added as --by-hand=1".to_owned()][..], 0)
    );
    let has = |flag| next_flags(&change).contains(&flag);
    assert!(
        has("--changed=2") && has("--never-applied=1") && has("--by-hand=1") && !has("--dropped=1")
    );
}

#[test]
fn other_settings_leave_an_etcd_that_was_kept_back_at_its_version() {
    let mut node = Upgrade::new("plain", "v1.34.3", "v1.34.3");
    node.container(Component::Etcd)["image"] = "registry.k8s.io/etcd:3.6.1-0".into();
    node.target = image::keeping_etcd(&node.node, &node.target);
    assert!(!node.untouched(Component::Etcd).is_needed());
}
