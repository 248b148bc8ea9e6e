use std::path::Path;

use k8s_openapi::api::core::v1::Node;
use serde_json::json;

use super::*;
use crate::components::component_config;
use crate::components::kubelet::{Baseline, FileUpgrade, live_document};
use crate::components::patches::Patches;
use crate::config::kubeadm_fixtures as fixtures;
use crate::io::host::{FileMode, Host, Overlay, paths};
use crate::io::kube::Cluster;
use crate::report::events::Recorder;

#[tokio::test]
async fn the_uploaded_document_comes_back_with_rotation_on() {
    let cluster = Cluster::in_memory(&Recorder::start().0);
    assert!(
        download(&cluster).await.unwrap_err().to_string().contains("kubelet-config is missing")
    );
    for is_rotating in [true, false] {
        let document = json!({"maxPods": 5, "rotateCertificates": is_rotating});
        upload(&cluster, document.as_object().unwrap()).await.unwrap();
        let downloaded = download(&cluster).await.unwrap();
        assert_eq!(json!(downloaded), json!({"maxPods": 5, "rotateCertificates": true}));
    }
}

#[tokio::test]
async fn an_upgrade_moves_the_socket_and_keeps_the_operators_flags() {
    let (scratch, (events, said)) = (tempfile::tempdir().unwrap(), Recorder::start());
    let overlay = Overlay::new(Some(scratch.path().to_owned()), Path::new(paths::PKI)).unwrap();
    let (host, cluster) = (Host::dry_run(&events, overlay), Cluster::in_memory(&events));
    let annotations = json!({CRI_SOCKET_ANNOTATION: "unix:///stale"});
    let node = json!({"metadata": {"name": "n", "annotations": annotations}});
    cluster.create(&serde_json::from_value::<Node>(node).unwrap()).await.unwrap();
    upload(&cluster, &serde_json::from_value(json!({"maxPods": 5})).unwrap()).await.unwrap();
    let flags = |flags: &str| format!("KUBELET_KUBEADM_ARGS=\"{flags}--v=2\"\nMINE=1\n");
    let pause = "--pod-infra-container-image=r/pause:3.10 ";
    let old_flags = flags(&format!("--container-runtime-endpoint=unix:///crio.sock {pause}"));
    let old_config = "maxPods: 5\nfailSwapOn: false\nsyncFrequency: 0s\n";
    host.write(paths::KUBELET_FLAGS, &old_flags, FileMode::Public).unwrap();
    host.write(paths::KUBELET_CONFIG, old_config, FileMode::Public).unwrap();

    let (backup, patches) = (Path::new("/var/lib/kubestrap/backup"), Patches::default());
    for (version, expected) in [("v1.34.3", flags(pause)), ("v1.35.0", flags(""))] {
        let target = fixtures::config("plain", version).cluster;
        for changes in [true, false] {
            let files = FileUpgrade {
                target: &target,
                patches: &patches,
                baseline: &Baseline::default(),
                backup_directory: backup,
            };
            let changed = upgrade_node(&host, &cluster, "n", &files).await;
            assert_eq!(changed.unwrap().has_changed, changes);
        }
        assert_eq!(host.read_text(paths::KUBELET_FLAGS).unwrap(), Some(expected));
        for path in [paths::KUBELET_CONFIG, paths::KUBELET_INSTANCE_CONFIG] {
            let document =
                component_config::parse(path, &host.read_text(path).unwrap().unwrap()).unwrap();
            assert_eq!(document["containerRuntimeEndpoint"], "unix:///crio.sock");
        }
    }
    assert_eq!(host.read_text(backup.join("kubeadm-flags.env")).unwrap(), Some(old_flags));
    assert_eq!(host.read_text(backup.join("config.yaml")).unwrap().as_deref(), Some(old_config));
    assert_eq!(live_document(&host).unwrap()["failSwapOn"], false);
    assert!(said.text().contains("failSwapOn: (not set) -> false"), "{}", said.text());
    let node: Node = cluster.get("", "n").await.unwrap().unwrap();
    assert!(node.metadata.annotations.unwrap_or_default().is_empty());
}
