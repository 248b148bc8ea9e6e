use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::sandbox::{Sandbox, documents, yaml};

const OLD: &str = "apiVersion: kubeadm.k8s.io/v1beta2
kind: ClusterConfiguration
apiServer: {extraArgs: {audit-log-maxage: '7'}}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
maxPods: 50
";

#[test]
fn an_old_file_becomes_a_valid_one_with_its_component_configurations() {
    let sandbox = Sandbox::new().file("old.yaml", OLD);
    let printed = sandbox.pipe("old.yaml", "config migrate --old-config -").succeeds().stdout;
    let new = documents(&printed);
    assert_eq!(new[0]["apiVersion"], "kubeadm.k8s.io/v1beta4");
    assert_eq!(
        new[0]["apiServer"]["extraArgs"],
        json!([{"name": "audit-log-maxage", "value": "7"}])
    );
    assert_eq!(new[1]["maxPods"], 50);

    sandbox.run("config migrate --old-config old.yaml --new-config old.yaml").succeeds();
    assert_eq!(sandbox.read("old.yaml"), printed);
    assert_eq!(fs::metadata(sandbox.path("old.yaml")).unwrap().permissions().mode() & 0o777, 0o600);
    sandbox.run("config validate --config old.yaml").succeeds();
}

#[test]
fn a_file_with_a_mistake_writes_nothing() {
    let sandbox = Sandbox::new().file("old.yaml", OLD.replace("apiServer", "apiSever"));
    sandbox.run("config migrate --old-config old.yaml --new-config new").exits(3).says("apiServer");
    assert!(!sandbox.path("new").exists());
}

#[test]
fn only_a_regular_file_is_replaced() {
    let sandbox = Sandbox::new().file("old.yaml", OLD);
    sandbox.run("config migrate --old-config old.yaml --new-config .").exits(3).says("regular");
}

#[test]
fn the_upgrade_defaults_are_valid() {
    let text = Sandbox::new().run("config print upgrade-defaults").succeeds().stdout;
    assert_eq!(yaml(&text)["apply"]["etcdUpgrade"], true);
    Sandbox::new().file("new.yaml", text).run("config validate --config new.yaml").succeeds();
}

#[test]
fn the_schema_is_json_and_knows_addons() {
    let text = Sandbox::new().run("config schema").succeeds().prints("\"addons\"").stdout;
    let schema: serde_json::Value = serde_json::from_str(&text).unwrap();
    assert_eq!(schema["required"], json!(["apiVersion", "kind"]));
}
