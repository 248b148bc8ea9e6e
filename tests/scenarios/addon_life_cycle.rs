//! An addon's manifests are compared, applied, awaited and pruned, and a replacement has to work first.

use serde_json::{Value, json};

use crate::harness::addons::{BUSYBOX, PASSWORD, deployment, serving};
use crate::harness::{ClusterConfig, Host, Lab};

const APPLY: &str = "kubestrap reconfigure --config /root/init.yaml --yes";

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn an_addon_is_changed_pruned_watched_and_replaced() {
    let lab = Lab::acquire();
    let [cp] = lab.hosts(["cp1"]);
    let secret = |text: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"login": text}});
    let space = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "space"}});
    let web = |word| deployment("web", BUSYBOX, &serving(word));
    cp.write_objects(
        "/root/old.yaml",
        &[web("one"), map("settings", "one"), map("dropped", "x"), space, secret("first")],
    );
    cp.init(&listing(&cp, "old")).stderr_has("old is installed and ready");
    assert_eq!(cp.addon("old")["health"], "ready");

    // This one was the operator's before the addon named it.
    cp.kubectl("create configmap theirs");
    let kept = [web("two"), map("settings", "two"), secret(PASSWORD)];
    cp.write_objects("/root/old.yaml", &[&kept[..], &[map("theirs", "x")]].concat());
    let shown = cp.run(APPLY).succeeds();
    assert!(!shown.to_string().contains(PASSWORD), "{shown}");
    shown
        .stdout_has(r#"addon old: change ConfigMap default/settings: data.word: "one" -> "two""#)
        .stdout_has("change Secret default/login: data.login")
        .stdout_has("remove ConfigMap default/dropped")
        .stdout_has("keep Namespace space: it may hold data");
    assert_eq!(
        cp.kubectl(
            "get deployment web -o 'jsonpath={.status.updatedReplicas} of {.status.replicas}'"
        ),
        "1 of 1"
    );
    assert_eq!(
        cp.kubectl("get configmap/dropped namespace/space --ignore-not-found -o name"),
        "namespace/space"
    );
    cp.write_objects("/root/old.yaml", &kept);
    cp.run("kubestrap init phase addon old --config /root/init.yaml")
        .succeeds()
        .stderr_has("keep ConfigMap default/theirs: kubestrap did not create it");
    cp.kubectl("get configmap theirs");
    assert_eq!(cp.json(APPLY)["changed"], false);

    an_edit_is_reported_and_undone(&cp);
    what_the_server_would_refuse_changes_nothing(&cp, &kept);
    an_addon_without_state_is_taken_over(&cp);
    a_replacement_has_to_work_first(&cp);
}

fn map(name: &str, word: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"word": word}})
}

fn listing(cp: &Host, name: &str) -> ClusterConfig {
    ClusterConfig::new(cp).cluster(
        json!({"addons": ["kube-proxy", {"name": name, "manifests": [format!("{name}.yaml")]}]}),
    )
}

fn an_edit_is_reported_and_undone(cp: &Host) {
    cp.kubectl("label configmap settings added=by-someone");
    assert_eq!(cp.addon("old")["drift"], json!([]));
    cp.kubectl(r#"patch configmap settings -p '{"data":{"word":"mine"}}'"#);
    cp.kubectl("delete secret login");
    cp.run("kubestrap addon list --fail-on-drift")
        .stdout_has("ConfigMap default/settings was edited: data.word")
        .fails_with(1, "drift");
    cp.assert_findings(&[
        &["addon old", "was edited"],
        &["addon old has lost Secret default/login"],
    ]);
    cp.run(APPLY)
        .succeeds()
        .stdout_has(r#"undo an edit of ConfigMap default/settings: data.word: "mine" -> "two""#);
    cp.sh("kubestrap addon list --fail-on-drift --config /root/init.yaml");
}

fn what_the_server_would_refuse_changes_nothing(cp: &Host, kept: &[Value]) {
    let misspelt =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "typo"}, "dta": {}});
    cp.write_objects("/root/old.yaml", &[map("settings", "three"), misspelt]);
    cp.run(APPLY).fails_with(3, "old.yaml:12").fails_with(3, "dta");
    let unquoted = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "pin"}, "stringData": {"pin": 83749261}});
    cp.write_objects("/root/old.yaml", &[unquoted]);
    assert!(!cp.run(APPLY).fails_with(3, "expected string").stderr.contains("83749261"));
    let mut lost = map("lost", "one");
    lost["metadata"]["namespace"] = json!("nosuch");
    cp.write_objects("/root/old.yaml", &[lost]);
    cp.run(APPLY).fails_with(3, "no namespace nosuch");
    assert_eq!(cp.get("configmap settings")["data"]["word"], "two");
    cp.write_objects("/root/old.yaml", kept);
}

/// Format 1 stored the list with its digests, and no more. The replacement then prunes by that.
fn an_addon_without_state_is_taken_over(cp: &Host) {
    cp.kubectl("-n kube-system delete secret kubestrap-addon-old");
    let status = cp.addon("old");
    assert_eq!((&status["health"], &status["drift"]), (&json!("ready"), &Value::Null));
    cp.sh("kubestrap addon list --fail-on-drift --config /root/init.yaml");
    assert_eq!(cp.json(APPLY)["changed"], false);
}

fn a_replacement_has_to_work_first(cp: &Host) {
    let pod = cp.kubectl("get pods -l app=web -o name");
    let mut broken = deployment("new", "lab.test/absent:1", &serving("new"));
    broken["spec"]["template"]["spec"]["containers"][0]["imagePullPolicy"] = json!("Never");
    cp.write_objects("/root/new.yaml", &[broken, map("settings", "two")]);
    listing(cp, "new").write_to(cp);
    // The second run finds nothing to apply, and must not take that for success.
    for _ in 0..2 {
        cp.run(APPLY).fails_with(1, "lab.test/absent:1").fails_with(1, "old stays as it is");
    }
    assert_eq!(cp.kubectl("get pods -l app=web -o name"), pod);
    cp.await_served("default", "web", "two");
    assert_eq!([&cp.addon("old")["health"], &cp.addon("new")["health"]], ["ready", "failing"]);

    cp.write_objects(
        "/root/new.yaml",
        &[deployment("new", BUSYBOX, &serving("new")), map("settings", "two")],
    );
    cp.run(APPLY).succeeds().stdout_has("keep ConfigMap default/settings: another addon has it");
    assert_eq!(cp.stored_addons(), ["kube-proxy", "new"]);
    assert_eq!(
        cp.kubectl("get deployment/web secret/login configmap/settings --ignore-not-found -o name"),
        "configmap/settings"
    );
    cp.sh("grep -q 'name: web' /etc/kubernetes/tmp/kubestrap-reconfigure-*/addon-old.yaml");
    cp.await_doctor_ok();
}
