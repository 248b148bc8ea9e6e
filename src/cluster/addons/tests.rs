use serde_json::{Value, json};

use super::*;
use crate::components::component_config;
use crate::components::patches::Patches;
use crate::config::kubeadm_fixtures::{self as fixtures, assert_same};
use crate::io::host::Host;
use crate::io::kube::ObjectId;
use crate::io::wait::PollResult;
use crate::report::error::{Code, Report};
use crate::report::events::Recorder;

/// Without what Go's types add, and what depends on the environment of the test.
fn comparable(mut object: Value) -> Value {
    let noise = json!({"status": null, "metadata": {"resourceVersion": null}});
    json_patch::merge(&mut object, &noise);
    if object["kind"] == "DaemonSet" {
        let container = &mut object["spec"]["template"]["spec"]["containers"][0];
        container["volumeMounts"].as_array_mut().unwrap().iter_mut().for_each(drop_zero_values);
        container["resources"] = json!({});
        container["env"].as_array_mut().unwrap().truncate(1);
    }
    for subject in object.get_mut("subjects").and_then(Value::as_array_mut).into_iter().flatten() {
        subject["apiGroup"] = Value::Null;
    }
    for (key, text) in object.get_mut("data").and_then(Value::as_object_mut).into_iter().flatten() {
        if key.ends_with(".conf") {
            *text = component_config::parse(key, text.as_str().unwrap()).unwrap().into();
            drop_zero_values(text);
        }
    }
    object
}

fn drop_zero_values(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.values_mut().for_each(drop_zero_values);
        let zeros = json!([null, false, 0, "", "0", "0s", {}]);
        fields.retain(|_, field| !zeros.as_array().unwrap().contains(field));
    }
}

#[test]
fn built_in_addons_equal_those_of_the_real_kubeadm() {
    for version in ["v1.32.3", "v1.34.3"] {
        let (config, patches) = (fixtures::config("plain", version), Patches::default());
        let mut ours = coredns::objects(&config.cluster, &patches).unwrap();
        ours.extend(kube_proxy::objects(&config, &patches).unwrap());
        let expected = fixtures::output("plain", &format!("addons-{version}.yaml"));
        assert_eq!(ours.len(), expected.len());
        for kubeadm in expected {
            let id = ObjectId::of(&kubeadm).unwrap();
            let same = ours.iter().find(|object| ObjectId::of(object).unwrap() == id).unwrap();
            assert_same(&comparable(kubeadm), &comparable(same.clone()));
        }
    }
}

#[test]
fn the_corefile_has_only_options_that_the_image_knows() {
    for (tag, limits_queries, disables_cache) in [
        ("v1.12.1", true, true),
        ("1.11.3-eksbuild.1@sha256:00", true, true),
        ("v1.8.4", true, false),
        ("v1.11.3_acme.2", true, true),
        ("v1.6.9_acme", false, false),
        ("latest", true, true),
    ] {
        let text = corefile::render("my.domain", tag);
        assert_eq!(text.contains("max_concurrent"), limits_queries, "{tag}");
        assert_eq!(text.contains("disable denial my.domain"), disables_cache, "{tag}");
        assert_eq!(text.contains("    cache 30\n"), !disables_cache, "{tag}");
    }
}

#[test]
fn the_old_form_of_header_ends_at_a_patch_release() {
    let removed = |rule: &str, to: &str| {
        let text = format!(".:53 {{\n  header {{{rule}}}\n  template {{\n set x\n }}\n}}\n");
        corefile::removed_between(&text, &"1.12.1".parse().unwrap(), &to.parse().unwrap()).len()
    };
    for rule in ["\n set ra\n", "\n clear aa # old\n", " set ra "] {
        assert_eq!((removed(rule, "1.12.3"), removed(rule, "1.12.4")), (0, 1), "{rule}");
    }
    assert_eq!(removed("\n response set ra\n", "1.13.1"), 0);
}

#[tokio::test]
async fn installing_coredns_again_keeps_the_corefile_and_the_replicas() {
    let cluster = Cluster::in_memory(&Recorder::start().0);
    let (config, patches) = (fixtures::config("plain", "v1.34.3").cluster, Patches::default());
    assert!(!is_installed(&cluster, &Addon::CoreDns).await.unwrap());
    coredns::install(&cluster, &config, &patches).await.unwrap();
    assert!(is_installed(&cluster, &Addon::CoreDns).await.unwrap());

    let mine = workload::text_map([("Corefile", "mine")]);
    let edit = |map: &mut ConfigMap| {
        map.data = mine.clone();
        Ok(())
    };
    let scale = |deployment: &mut Deployment| {
        deployment.spec.as_mut().unwrap().replicas = Some(5);
        Ok(())
    };
    cluster.modify(SYSTEM, "coredns", edit).await.unwrap();
    cluster.modify(SYSTEM, "coredns", scale).await.unwrap();
    coredns::install(&cluster, &config, &patches).await.unwrap();
    let map: ConfigMap = cluster.get(SYSTEM, "coredns").await.unwrap().unwrap();
    let deployment: Deployment = cluster.get(SYSTEM, "coredns").await.unwrap().unwrap();
    assert_eq!((map.data, deployment.spec.unwrap().replicas), (mine, Some(5)));

    cluster.delete::<ConfigMap>(SYSTEM, "coredns").await.unwrap();
    assert!(!is_installed(&cluster, &Addon::CoreDns).await.unwrap());
}

#[test]
fn kube_proxy_follows_the_node_the_subnets_and_the_proxy_variables() {
    let mut config = fixtures::config("tuned", "v1.37.0");
    config.kube_proxy = serde_json::from_value(json!({"future": 1, "mode": ""})).unwrap();
    let document = Value::from(kube_proxy::configuration(&config));
    let fields = ["bindAddress", "clusterCIDR", "mode", "future"].map(|name| &document[name]);
    assert_eq!(json!(fields), json!(["::", "fd00:10::/56,10.244.0.0/16", "iptables", 1]));

    let variables = vec![("no_proxy".to_owned(), "example".to_owned())];
    let pods =
        json!(kube_proxy::daemon_set(&config.cluster, variables, &Patches::default()).unwrap());
    let inherited = &pods["spec"]["template"]["spec"]["containers"][0]["env"][1];
    assert_eq!(*inherited, json!({"name": "no_proxy", "value": "example"}));
}

#[tokio::test]
async fn a_join_warns_once_about_a_missing_kube_proxy() {
    for (expected, words) in [(true, "although kube-proxy is"), (false, "as expected")] {
        let (events, said) = Recorder::start();
        let cluster = Cluster::in_memory(&events);
        kube_proxy::check_for_join(&cluster, expected).await.unwrap();
        let config = fixtures::config("plain", "v1.34.3");
        kube_proxy::install(&cluster, &config, &Patches::default()).await.unwrap();
        kube_proxy::check_for_join(&cluster, expected).await.unwrap();
        assert_eq!(said.text().matches("kube-proxy-missing").count(), 1);
        assert!(said.text().contains(words));
    }
}

fn load(files: &[(&str, &str)], paths: &[&str]) -> Result<manifests::Manifests> {
    let scratch = tempfile::tempdir()?;
    for (name, content) in files {
        std::fs::write(scratch.path().join(name), content)?;
    }
    let paths: Vec<_> = paths.iter().map(|path| scratch.path().join(path)).collect();
    manifests::load(&Host::new(&Recorder::start().0), "mine", &paths)
}

#[tokio::test]
async fn namespaces_and_definitions_go_first_and_the_rest_in_name_order() {
    let object = |api: &str, kind: &str, name: &str| json!({"apiVersion": api, "kind": kind, "metadata": {"name": name}});
    let definition = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "definition");
    let list = json!({"kind": "List", "items": [object("v1", "Secret", "b"), definition]});
    let first = format!(
        "{}\n---\n{}",
        object("x/v1", "AllowList", "a"),
        object("v1", "Namespace", "space")
    );
    let files = [("2.json", &*list.to_string()), ("1.yml", &first), ("README.md", "{")];
    let cluster = Cluster::in_memory(&Recorder::start().0);
    let applied =
        manifests::apply(&cluster, &load(&files, &["."]).unwrap(), |_| true).await.unwrap();
    let names: Vec<_> = applied.iter().map(|it| &it["metadata"]["name"]).collect();
    assert_eq!(names, ["space", "definition", "a", "b"]);
}

#[test]
fn every_bad_manifest_is_reported_with_its_file_and_line() {
    let files = [
        ("a.yaml", "kind: List\nitems: [{}]\n---\napiVersion: v1\nkind: Pod\n"),
        ("b.yaml", "a: 1\nb: ["),
        ("empty.yaml", "# nothing"),
    ];
    let error = load(&files, &["a.yaml", "b.yaml", "empty.yaml", "absent.yaml"]).err().unwrap();
    let Report { code, message, .. } = Report::from(&error);
    assert_eq!(code, Code::InvalidConfiguration);
    for problem in [
        "a.yaml:1: items[0]: the object has no apiVersion",
        "a.yaml:4: the object has no metadata.name",
        "b.yaml:2: ",
        "empty.yaml: it holds no Kubernetes object",
        "absent.yaml: No such file",
    ] {
        assert!(message.contains(problem), "{message}");
    }
}

#[test]
fn a_definition_whose_names_clash_is_not_waited_for() {
    let id =
        ObjectId::of(&json!({"apiVersion": "v", "kind": "K", "metadata": {"name": "n"}})).unwrap();
    let poll = |kind: &str, status: &str| {
        let live = json!({"status": {"conditions": [{"type": kind, "status": status}]}});
        manifests::establishment(&id, Some(live))
    };
    assert!(matches!(poll("Established", "True"), Ok(PollResult::Ready(()))));
    assert!(matches!(poll("Established", "False"), Ok(PollResult::Pending(_))));
    assert!(poll("NamesAccepted", "False").is_err());
}

#[test]
fn the_stored_list_keeps_its_format_and_refuses_a_newer_one() {
    let text = r#"{"formatVersion":1,"addons":[{"name":"coredns"},{"name":"flannel","objects":[{"apiVersion":"v1","kind":"Namespace","name":"kube-flannel"}]}]}"#;
    assert_eq!(StoredList::parse(text).unwrap().to_json().unwrap(), text);
    let with_chart =
        r#"{"formatVersion":2,"addons":[{"name":"hello","releaseNamespace":"greet"}]}"#;
    assert_eq!(StoredList::parse(with_chart).unwrap().to_json().unwrap(), with_chart);
    let error = StoredList::parse(r#"{"formatVersion":3,"addons":{}}"#).unwrap_err();
    assert_eq!(Report::from(&error).next_step.as_deref(), Some("use a newer kubestrap"));
}
