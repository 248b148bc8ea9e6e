use std::os::unix::fs::MetadataExt;

use super::*;
use crate::config::kubeadm_fixtures::{self as fixtures, assert_same};
use crate::config::{Arg, ExtraArgs, InitConfig};
use crate::io::host::Overlay;
use crate::report::events::Recorder;

fn facts(config: &InitConfig) -> NodeFacts {
    let debian =
        ["/usr/share/ca-certificates", "/usr/local/share/ca-certificates", "/etc/ca-certificates"];
    NodeFacts {
        name: "cp1".into(),
        endpoint: config.init.local_api_endpoint.clone(),
        ca_directories: debian.map(String::from).into(),
        ..Default::default()
    }
}

fn unpatched(component: Component, config: &InitConfig, node: &NodeFacts) -> Value {
    render(component, &config.cluster, node, &Patches::default()).unwrap()
}

fn command(manifest: &Value) -> Vec<&str> {
    let words = main_container(manifest).unwrap()["command"].as_array().unwrap();
    words.iter().filter_map(Value::as_str).collect()
}

fn args(text: &str) -> ExtraArgs {
    text.parse().unwrap()
}

#[test]
fn manifests_equal_those_of_the_real_kubeadm() {
    for (case, version, count) in [
        ("plain", "v1.32.3", 4),
        ("plain", "v1.33.4", 4),
        ("plain", "v1.34.3", 4),
        ("tuned", "v1.32.3", 4),
        ("tuned", "v1.34.3", 4),
        ("external-etcd", "v1.34.3", 3),
    ] {
        let mut config = fixtures::config(case, version);
        // kubeadm sorts repeats by value.
        config.cluster.api_server.component.extra_args.0.sort_by_key(Arg::to_string);
        let (mut node, mut patches) = (facts(&config), Patches::default());
        if case == "tuned" {
            let proxy = [("HTTPS_PROXY", "http://127.0.0.1:3128"), ("NO_PROXY", "inherited")];
            node.proxy_variables = proxy.map(|(name, value)| (name.into(), value.into())).into();
            let directory = fixtures::directory(case).join("patches");
            patches = Patches::load(&Host::new(&Recorder::start().0), Some(&directory)).unwrap();
        }
        let expected = fixtures::output(case, &format!("{version}.yaml"));
        assert_eq!(expected.len(), count);
        for kubeadm in expected {
            let mut all = Component::ALL.into_iter();
            let component = all.find(|it| kubeadm["metadata"]["name"] == it.name()).unwrap();
            assert_same(&kubeadm, &render(component, &config.cluster, &node, &patches).unwrap());
        }
    }
}

#[test]
fn a_repeated_flag_keeps_the_order_of_its_values() {
    let config = fixtures::config("tuned", "v1.34.3");
    let manifest = unpatched(Component::ApiServer, &config, &facts(&config));
    let issuers = command(&manifest).into_iter();
    let issuers = issuers.filter_map(|flag| flag.strip_prefix("--service-account-issuer="));
    assert_eq!(issuers.collect::<Vec<_>>(), ["https://z.example", "https://a.example"]);
}

#[test]
fn from_1_36_extra_args_keep_their_order_and_flex_volumes_are_gone() {
    let mut config = fixtures::config("plain", "v1.36.0");
    config.cluster.controller_manager.extra_args = args("v=2,bind-address=::1,v=1");
    let manifest = unpatched(Component::ControllerManager, &config, &facts(&config));
    assert!(command(&manifest).ends_with(&["--v=2", "--bind-address=::1", "--v=1"]));
    assert!(!command(&manifest).contains(&"--bind-address=127.0.0.1"));
    assert!(!manifest.to_string().contains("flexvolume"));
}

#[test]
fn the_health_url_follows_where_the_component_listens() {
    for version in ["v1.33.4", "v1.34.3"] {
        let mut config = fixtures::config("plain", version);
        let cluster = &mut config.cluster;
        cluster.api_server.component.extra_args = args("bind-address=0.0.0.0,secure-port=443");
        cluster.controller_manager.extra_args = args("bind-address=0.0.0.0");
        cluster.scheduler.extra_args = args("bind-address=::1,secure-port=11259");
        let urls = Component::ALL
            .map(|component| health_url(&unpatched(component, &config, &facts(&config))).unwrap());
        let expected = [
            "http://127.0.0.1:2381/readyz",
            "https://192.0.2.10:443/livez",
            "https://127.0.0.1:10257/healthz",
            "https://[::1]:11259/livez",
        ];
        assert_eq!(urls, expected);
    }
}

#[test]
fn a_ca_without_its_key_turns_signing_off() {
    let (scratch, host) = (tempfile::tempdir().unwrap(), Host::new(&Recorder::start().0));
    let mut config = fixtures::config("plain", "v1.34.3");
    config.cluster.certificates_dir = scratch.path().to_owned();
    for (file, signs) in [("sa.pub", true), ("ca.crt", false), ("ca.key", true)] {
        std::fs::write(scratch.path().join(file), "").unwrap();
        let node = NodeFacts::observe(&host, &config.cluster, "cp1", &Default::default());
        let manifest = unpatched(Component::ControllerManager, &config, &node);
        let empty = Arg::new("cluster-signing-key-file", "").to_string();
        assert_eq!(command(&manifest).contains(&empty.as_str()), !signs, "{file}");
    }
}

#[test]
fn a_joining_member_lists_the_whole_etcd_cluster() {
    let config = fixtures::config("plain", "v1.34.3");
    let members = [("cp0", "https://192.0.2.9:2380"), ("cp1", "https://192.0.2.10:2380")];
    let etcd_members = Some(members.map(|(name, url)| (name.into(), url.into())).into());
    let manifest =
        unpatched(Component::Etcd, &config, &NodeFacts { etcd_members, ..facts(&config) });
    let flags = command(&manifest);
    assert!(
        flags.contains(&"--initial-cluster=cp0=https://192.0.2.9:2380,cp1=https://192.0.2.10:2380")
    );
    assert!(flags.contains(&"--initial-cluster-state=existing"));
    assert_eq!(etcd::data_directory(&manifest), Some("/var/lib/etcd"));
}

#[test]
fn a_manifest_is_private_and_reads_back_the_same() {
    let scratch = tempfile::tempdir().unwrap();
    let overlay = Overlay::new(Some(scratch.path().to_owned()), Path::new(paths::PKI)).unwrap();
    let host = Host::dry_run(&Recorder::start().0, overlay);
    let config = fixtures::config("tuned", "v1.34.3");
    let manifest = unpatched(Component::Etcd, &config, &facts(&config));
    assert!(write(&host, Component::Etcd, &manifest).unwrap());
    assert!(!write(&host, Component::Etcd, &manifest).unwrap());
    assert_eq!(read(&host, Component::Etcd).unwrap(), Some(manifest));
    assert_eq!(scratch.path().join("etcd.yaml").metadata().unwrap().mode() & 0o777, 0o600);
}
