use std::path::Path;

use serde_json::{Value, json};

use super::node_files::{Resolver, StoredNode, flags, local_document};
use super::*;
use crate::components::patches::Patches;
use crate::config::kubeadm_fixtures as fixtures;
use crate::config::{Arg, ExtraArgs, InitConfig};
use crate::io::host::{Host, Overlay, paths};
use crate::report::events::Recorder;

fn config(version: &str, kubelet: Value) -> InitConfig {
    let kubelet = serde_json::from_value(kubelet).unwrap();
    InitConfig { kubelet, ..fixtures::config("plain", version) }
}

fn scratch_host(directory: &Path) -> Host {
    let overlay = Overlay::new(Some(directory.to_owned()), Path::new(paths::PKI)).unwrap();
    Host::dry_run(&Recorder::start().0, overlay)
}

async fn write(host: &Host, config: &InitConfig) -> anyhow::Result<bool> {
    let (document, node) = (cluster_configuration(config), &config.init.node_registration);
    write_files(host, &document, &config.cluster, node, false, &Patches::default(), None)
        .await
        .map(|it| it.has_changed)
}

#[test]
fn the_users_document_passes_whole_over_the_defaults() {
    let given = json!({
        "futureField": {"a": [1]},
        "cgroupDriver": "",
        "healthzPort": 0,
        "authentication": {"anonymous": {"enabled": true}},
    });
    let document = cluster_configuration(&config("v1.34.3", given));
    assert_eq!(client_ca_file(&document), Path::new(paths::CLUSTER_CA));
    assert_eq!(document["futureField"], json!({"a": [1]}));
    assert_eq!(
        (&document["cgroupDriver"], &document["healthzPort"]),
        (&json!("systemd"), &json!(0))
    );
    assert_eq!(document["authentication"]["anonymous"]["enabled"], true);
    assert_eq!(document["authentication"]["webhook"]["enabled"], true);
    assert_eq!(document["clusterDNS"], json!(["10.96.0.10"]));
}

#[test]
fn systemd_resolved_sets_resolv_conf_unless_it_was_chosen() {
    let upstream = "/run/systemd/resolve/resolv.conf";
    for (given, resolved, expected) in [
        (json!({}), Resolver::Running, json!(upstream)),
        (json!({}), Resolver::Unused, Value::Null),
        (json!({"resolvConf": ""}), Resolver::Running, json!("")),
        (json!({"resolvConf": upstream}), Resolver::Unused, json!(upstream)),
        (json!({"resolvConf": upstream}), Resolver::Missing, Value::Null),
    ] {
        let InitConfig { init, cluster, kubelet, .. } = config("v1.34.3", given);
        let socket = init.node_registration.cri_socket.to_string();
        let document = local_document(&kubelet, &cluster, &socket, resolved, &Patches::default());
        assert_eq!(document.unwrap()["resolvConf"], expected);
    }
}

#[test]
fn flags_follow_the_minor() {
    let socket = "--container-runtime-endpoint=unix:///run/containerd/containerd.sock";
    let pause = "--pod-infra-container-image=registry.k8s.io/pause:3.10";
    for (version, expected) in [
        ("v1.33.4", format!("{socket} {pause}")),
        ("v1.34.3", format!("{pause}.1")),
        ("v1.35.0", String::new()),
    ] {
        let config = config(version, json!({}));
        let args = flags(&config.cluster, &config.init.node_registration, true, "CP1");
        let text = flags_file::render(&args).unwrap();
        assert_eq!(text, format!("KUBELET_KUBEADM_ARGS=\"{expected}\"\n"));
    }
}

#[test]
fn only_a_worker_registers_its_taints() {
    let config = config("v1.35.0", json!({}));
    let mut node = config.init.node_registration;
    let taints = json!([{"key": "a", "effect": "NoSchedule"}, {"key": "b", "value": "c", "effect": "NoExecute"}]);
    node.taints = serde_json::from_value(taints).unwrap();
    let name = Arg::new("hostname-override", "cp1");
    let taints = Arg::new("register-with-taints", "a:NoSchedule,b=c:NoExecute");
    assert_eq!(flags(&config.cluster, &node, true, "other"), [name.clone(), taints]);
    assert_eq!(flags(&config.cluster, &node, false, "other"), [name]);
}

#[test]
fn awkward_values_are_escaped_for_both_of_systemds_passes() {
    let args = [Arg::new("a", r#"x y "z" 'q' $HOME `id` \n"#), Arg::new("b", "")];
    let text = flags_file::render(&args).unwrap();
    let expected = r#""--a=x\\ y\\ \\\"z\\\"\\ \\'q\\'\\ \$HOME\\ \`id\`\\ \\\\n --b=""#;
    assert_eq!(text, format!("KUBELET_KUBEADM_ARGS={expected}\n"));
    assert_eq!(flags_file::parse(&text).unwrap(), args);
}

#[test]
fn a_file_edited_by_hand_is_understood() {
    let text =
        "# mine\nKUBELET_KUBEADM_ARGS=\"--v 2 --fail-swap-on \\\n  --node-labels='a=b c'\"\n";
    let expected = [("v", "2"), ("fail-swap-on", "true"), ("node-labels", "a=b c")];
    assert_eq!(flags_file::parse(text).unwrap(), expected.map(|(name, it)| Arg::new(name, it)));
    for bad in ["", "KUBELET_KUBEADM_ARGS=\"--v=2", "KUBELET_KUBEADM_ARGS=\"--v=2 stray\""] {
        assert!(flags_file::parse(bad).is_err(), "{bad}");
    }
}

#[tokio::test]
async fn a_line_break_is_refused_by_name_before_anything_is_written() {
    let scratch = tempfile::tempdir().unwrap();
    let mut config = config("v1.34.3", json!({}));
    config.init.node_registration.kubelet_extra_args.0.push(Arg::new("node-labels", "a\nB=c"));
    let error = write(&scratch_host(scratch.path()), &config).await.unwrap_err();
    assert!(error.to_string().contains("\"node-labels\" holds a line break"));
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_nodes_settings_are_recovered_from_its_files() {
    for version in ["v1.32.3", "v1.34.3", "v1.37.0"] {
        let scratch = tempfile::tempdir().unwrap();
        let host = scratch_host(scratch.path());
        let mut config = config(version, json!({"healthzBindAddress": "::", "healthzPort": 1234}));
        let extra_args = ExtraArgs(vec![Arg::new("root-dir", "/srv/my kubelet")]);
        let node = &mut config.init.node_registration;
        (node.name, node.kubelet_extra_args) = ("not-the-host".into(), extra_args.clone());
        let (name, cri_socket) = (Some(node.name.clone()), Some(node.cri_socket.clone()));

        assert!(write(&host, &config).await.unwrap());
        assert!(!write(&host, &config).await.unwrap());
        assert_eq!(stored_node(&host).unwrap(), StoredNode { name, cri_socket, extra_args });
        assert_eq!(health_url(&host).unwrap().as_deref(), Some("http://[::1]:1234/healthz"));

        config.init.node_registration.kubelet_extra_args = "healthz-port=0".parse().unwrap();
        write(&host, &config).await.unwrap();
        assert_eq!(health_url(&host).unwrap(), None);
    }
}

#[test]
fn only_a_kubelet_that_uses_the_shared_endpoint_is_pointed_at_its_own_node() {
    use crate::io::kube::Kubeconfig;
    for (version, server, moves) in [
        ("v1.33.4", "https://lb.example:6443", true),
        ("v1.32.3", "https://lb.example:6443", false),
        ("v1.33.4", "https://mine.example:6443", false),
    ] {
        let scratch = tempfile::tempdir().unwrap();
        let (host, mut config) = (scratch_host(scratch.path()), config(version, json!({})));
        config.cluster.control_plane_endpoint = Some("lb.example:6443".parse().unwrap());
        let token = crate::io::kube::Credentials::Token("token".into());
        let text = Kubeconfig::new("c", server, b"ca", "u", token).to_yaml().unwrap();
        host.write(paths::KUBELET_KUBECONFIG, text, crate::io::host::FileMode::Private).unwrap();
        let local = &config.init.local_api_endpoint;
        assert_eq!(point_at_local_api_server(&host, &config.cluster, local).unwrap(), moves);
        let written = host.kubeconfig_as_written(paths::KUBELET_KUBECONFIG).unwrap().unwrap();
        let expected = if moves { local.endpoint().url() } else { server.to_owned() };
        assert_eq!(written.server().unwrap(), expected);
    }
}
