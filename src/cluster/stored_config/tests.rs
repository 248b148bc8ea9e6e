use super::*;
use crate::cluster::addons::coredns;
use crate::cluster::kubelets;
use crate::components::kubelet;
use crate::components::patches::Patches;
use crate::config::kubeadm_fixtures as fixtures;
use crate::io::kube::ObjectId;
use crate::report::events::Recorder;

fn cluster() -> Cluster {
    Cluster::in_memory(&Recorder::start().0)
}

fn config(addons: Option<Vec<Addon>>) -> InitConfig {
    let mut config = fixtures::config("tuned", "v1.34.3");
    config.cluster.addons = addons;
    config
}

fn flannel() -> Addon {
    Addon::custom("flannel", crate::config::AddonSource::Manifests(vec!["flannel.yaml".into()]))
}

async fn list(cluster: &Cluster) -> StoredList {
    fetch(cluster).await.unwrap().unwrap().effective_list(cluster).await.unwrap()
}

async fn names(cluster: &Cluster) -> Vec<String> {
    list(cluster).await.addons.into_iter().map(|addon| addon.name).collect()
}

/// The configuration of a phase that is run with no file.
async fn reloaded(cluster: &Cluster) -> InitConfig {
    let mut sources = Sources::new();
    for (origin, text) in documents(cluster).await.unwrap() {
        sources.stored(&origin, &text);
    }
    let init = config(None).init;
    let address = init.local_api_endpoint.advertise_address.to_string();
    sources.fallback(crate::config::Kind::Init, "localAPIEndpoint.advertiseAddress", address);
    sources.fallback(crate::config::Kind::Init, "nodeRegistration.name", "cp1");
    InitConfig { init, ..sources.init().unwrap().value }
}

async fn set_key(cluster: &Cluster, key: &str, text: &str) {
    cluster
        .create(&ConfigMap { metadata: meta(SYSTEM, NAME), ..Default::default() })
        .await
        .unwrap();
    let set = |data: &mut Data| {
        data.insert(key.into(), text.into());
        Ok(())
    };
    change(cluster, &set).await.unwrap();
}

#[tokio::test]
async fn kubeadms_key_mirrors_the_list_and_other_keys_survive() {
    let cluster = cluster();
    set_key(&cluster, "theirs", "kept").await;
    upload(&cluster, &config(Some(vec![Addon::CoreDns])), ListSource::User).await.unwrap();
    let stored = fetch(&cluster).await.unwrap().unwrap();
    assert!(!stored.cluster_yaml.contains("addons"));
    assert_eq!(
        (&stored.document["dns"], &stored.document["proxy"]),
        (&json!({}), &json!({"disabled": true}))
    );
    let live: ConfigMap = cluster.get(SYSTEM, NAME).await.unwrap().unwrap();
    assert_eq!(component_config::entry(&live, "theirs"), Some("kept"));
}

#[tokio::test]
async fn a_manifests_addon_stays_until_the_user_unlists_it() {
    let (cluster, listed) = (cluster(), config(Some(vec![flannel(), Addon::KubeProxy])));
    upload(&cluster, &listed, ListSource::User).await.unwrap();
    let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "n"}});
    let entry = StoredAddon {
        name: "flannel".into(),
        objects: vec![ObjectId::of(&object).unwrap()],
        digest: None,
        release_namespace: None,
    };
    record_addon(&cluster, entry.clone()).await.unwrap();
    for (config, source) in [
        (listed, ListSource::User),
        (reloaded(&cluster).await, ListSource::Cluster),
        (config(None), ListSource::User),
    ] {
        upload(&cluster, &config, source).await.unwrap();
        assert_eq!(list(&cluster).await.addons, [entry.clone(), (&Addon::KubeProxy).into()]);
    }
    upload(&cluster, &config(Some(vec![])), ListSource::User).await.unwrap();
    assert!(names(&cluster).await.is_empty());
}

#[tokio::test]
async fn kubeadms_later_change_of_the_disabled_fields_wins() {
    let cluster = cluster();
    upload(&cluster, &config(Some(vec![Addon::CoreDns])), ListSource::User).await.unwrap();
    set_key(&cluster, CLUSTER_KEY, "dns: {disabled: true}\nproxy: {}").await;
    assert_eq!(names(&cluster).await, ["kube-proxy"]);
}

#[tokio::test]
async fn without_a_list_what_is_installed_counts_and_unknown_fields_survive_recording() {
    let (events, said) = Recorder::start();
    let cluster = Cluster::in_memory(&events);
    record_addon(&cluster, (&flannel()).into()).await.unwrap();
    assert!(said.text().contains("flannel is not recorded"));
    set_key(&cluster, CLUSTER_KEY, "future: 1").await;
    coredns::install(&cluster, &config(None).cluster, &Patches::default()).await.unwrap();
    assert_eq!(names(&cluster).await, ["coredns"]);
    record_addon(&cluster, (&flannel()).into()).await.unwrap();
    assert_eq!(names(&cluster).await, ["coredns", "flannel"]);
    let document = fetch(&cluster).await.unwrap().unwrap().document;
    assert_eq!(document, json!({"future": 1, "proxy": {"disabled": true}}));
}

#[tokio::test]
async fn kube_proxy_settings_wait_for_the_addon() {
    let (cluster, mut given) = (cluster(), config(None));
    let settings = serde_json::from_value(json!({"mode": "nftables"})).unwrap();
    given.kube_proxy = crate::config::Kind::KubeProxy.document(settings).as_object().cloned();
    upload(&cluster, &given, ListSource::User).await.unwrap();

    let later = reloaded(&cluster).await;
    kube_proxy::install(&cluster, &later, &Patches::default()).await.unwrap();
    record_addon(&cluster, (&Addon::KubeProxy).into()).await.unwrap();
    let live = kube_proxy::stored_text(&cluster).await.unwrap().unwrap();
    assert!(live.contains("mode: nftables") && live.contains("fd00:10::/56"), "{live}");

    let again = reloaded(&cluster).await;
    assert_eq!(again.cluster.addons, Some(vec![Addon::KubeProxy]));
    upload(&cluster, &again, ListSource::Cluster).await.unwrap();
    assert_eq!(fetch(&cluster).await.unwrap().unwrap().waiting_kube_proxy, None);
}

#[tokio::test]
async fn a_stored_kubelet_document_does_not_pin_what_it_copied_from_networking() {
    let (cluster, mut given) = (cluster(), config(None));
    given.kubelet.insert("clusterDNS".into(), json!(["169.254.20.10"]));
    upload(&cluster, &given, ListSource::User).await.unwrap();
    kubelets::upload(&cluster, &kubelet::cluster_configuration(&given)).await.unwrap();
    let mut later = reloaded(&cluster).await;
    later.cluster.networking.dns_domain = "new.example".into();
    let document = kubelet::cluster_configuration(&later);
    assert_eq!(document["clusterDomain"], "new.example");
    assert_eq!(document["clusterDNS"], json!(["169.254.20.10"]));
}

#[tokio::test]
async fn an_upgrade_of_kubeadms_cluster_keeps_everything_and_kube_proxy_absent() {
    let cluster = cluster();
    let text = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n\
        kubernetesVersion: v1.32.3\nfuture: 1\nnetworking: {podSubnet: 10.9.0.0/16}\n\
        featureGates: {EtcdLearnerMode: true, NodeLocalCRISocket: false}";
    set_key(&cluster, CLUSTER_KEY, text).await;
    let old = load(&cluster).await.unwrap();
    coredns::install(&cluster, &old, &Patches::default()).await.unwrap();
    record_upgrade(&cluster, &old.upgraded_to(&"1.33.4".parse().unwrap())).await.unwrap();

    let document = fetch(&cluster).await.unwrap().unwrap().document;
    assert_eq!(document["kubernetesVersion"], "v1.33.4");
    assert_eq!(document["featureGates"], json!({"NodeLocalCRISocket": false}));
    assert_eq!(document["future"], 1);
    assert_eq!(document["networking"]["podSubnet"], "10.9.0.0/16");
    assert_eq!((&document["dns"], &document["proxy"]), (&json!({}), &json!({"disabled": true})));
    assert_eq!(names(&cluster).await, ["coredns"]);
}

#[test]
fn ecdsa_keys_outlive_their_feature_gate() {
    let mut old = fixtures::config("plain", "v1.36.1").cluster;
    old.feature_gates.insert("PublicKeysECDSA".into(), true);
    let target = old.upgraded_to(&"1.37.0".parse().unwrap());
    assert!(target.feature_gates.is_empty());
    assert_eq!(target.key_algorithm(), crate::config::KeyAlgorithm::EcdsaP256);
}
