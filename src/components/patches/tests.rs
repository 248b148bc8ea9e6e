//! Strategic merges are also compared with kubeadm's, in the tests of `static_pods`.

use serde_json::json;

use super::*;
use crate::report::error::Report;
use crate::report::events::Recorder;

/// The patches, and what was said while loading them.
fn load(files: &[(&str, &str)]) -> Result<(Patches, String)> {
    let (scratch, (events, said)) = (tempfile::tempdir()?, Recorder::start());
    for (name, content) in files {
        let path = scratch.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap())?;
        std::fs::write(path, content)?;
    }
    Ok((Patches::load(&Host::new(&events), Some(scratch.path()))?, said.text()))
}

fn pod() -> Value {
    json!({"spec": {"containers": [{"name": "etcd", "image": "etcd"}]}})
}

#[test]
fn files_apply_in_name_order_and_survive_being_recorded() {
    let append = |word| format!("- {{op: add, path: /list/-, value: {word}}}\n");
    let (patches, _) = load(&[
        ("z/kubeletconfiguration+json.yaml", &append("last")),
        ("kubeletconfiguration1+json.yaml", &[append("one"), append("two")].join("---\n")),
        ("kubeletconfiguration0+merge.json", r#"{"list": []}"#),
        ("etcd.yaml", "metadata: {name: other}"),
    ])
    .unwrap();
    let recorded: Patches = serde_json::from_value(json!(patches)).unwrap();
    let mut document = json!({});
    recorded.apply(Target::KubeletConfiguration, &mut document).unwrap();
    assert_eq!(document, json!({"list": ["one", "two", "last"]}));
}

#[test]
fn each_skipped_file_is_named_with_its_reason() {
    let files = [("etcd.bak", "a: 1"), ("notes.yaml", "a: 1"), ("etcd.yaml", "# nothing")];
    let (patches, said) = load(&files).unwrap();
    assert_eq!(patches, Patches::default());
    for warning in [
        "etcd.bak is not used as a patch: its name ends in neither",
        "notes.yaml is not used as a patch: its name starts with none of etcd, kube-apiserver",
        "etcd.yaml is not used as a patch: it is empty",
    ] {
        assert!(said.contains(warning), "{said}");
    }
}

#[test]
fn a_bad_patch_is_bad_configuration_and_names_its_file() {
    for (name, content, problem) in [
        ("etcd+smart.yaml", "a: 1", "unknown patch type \"smart\""),
        ("etcd.yaml", "a: 1\nb: [", "etcd.yaml:2"),
        ("etcd.yaml", "- op: add", "needs `+json`"),
        ("etcd+json.yaml", "a: 1", "a list of operations"),
        ("etcd+json.yaml", "- {op: remove, path: /nothing}", "/nothing"),
        (
            "etcd.yaml",
            "spec: {containers: [{image: x}]}",
            "containers: every item needs its `name`",
        ),
        ("etcd.yaml", "spec: {containers: [{name: ectd}]}", "\"ectd\" has no image"),
        ("etcd.yaml", "spec: {hostNetwork: sure}", "breaks etcd"),
        ("etcd.yaml", "spec: {$patch: drop}", "unknown $patch"),
        ("etcd.yaml", "spec: {$retainKeys: [a], hostname: b}", "missing from $retainKeys"),
        ("etcd+json.yaml", "- {op: replace, path: '', value: 1}", "not a mapping"),
    ] {
        let result =
            load(&[(name, content)]).and_then(|(it, _)| it.apply(Target::Etcd, &mut pod()));
        let Report { code, message, .. } = Report::from(&result.unwrap_err());
        assert_eq!(code, Code::InvalidConfiguration, "{message}");
        assert!(message.contains(name) && message.contains(problem), "{message}");
    }
}

#[test]
fn a_missing_directory_is_refused() {
    let (scratch, host) = (tempfile::tempdir().unwrap(), Host::new(&Recorder::start().0));
    let error = Patches::load(&host, Some(&scratch.path().join("absent"))).unwrap_err();
    assert!(error.to_string().contains("absent: the patches directory is missing"));
}

#[test]
fn lists_without_a_merge_key_are_replaced_and_directives_leave_no_trace() {
    let mut document = json!({"command": ["a"], "old": {"a": 1}});
    let patch = json!({
        "command": ["b"],
        "old": {"$patch": "delete"},
        "new": {"gone": null, "env": [{"name": "A", "$patch": "delete"}, {"name": "B"}]},
    });
    strategic::merge(&mut document, &patch).unwrap();
    assert_eq!(document, json!({"command": ["b"], "old": {}, "new": {"env": [{"name": "B"}]}}));
}
