use std::rc::Rc;

use k8s_openapi::api::rbac::v1::ClusterRole;
use serde_json::json;

use super::*;
use crate::cluster::addons::{coredns as stock_coredns, corefile};
use crate::config::kubeadm_fixtures as fixtures;
use crate::io::host::Host;
use crate::report::events::{Event, Recorder};

const BOTH: [Addon; 2] = [Addon::CoreDns, Addon::KubeProxy];

struct Case {
    cluster: Cluster,
    said: Rc<Recorder>,
    patches: Patches,
}

impl Case {
    /// A 1.33.4 cluster with both addons.
    async fn new(coredns_tag: &str) -> Self {
        let (events, said) = Recorder::start();
        let (cluster, patches) = (Cluster::in_memory(&events), Patches::default());
        let mut config = fixtures::config("plain", "v1.33.4");
        config.cluster.dns.image_tag = Some(coredns_tag.into());
        stock_coredns::install(&cluster, &config.cluster, &patches).await.unwrap();
        kube_proxy::install(&cluster, &config, &patches).await.unwrap();
        Self { cluster, said, patches }
    }

    /// Goes to 1.34.3, and returns the warnings.
    async fn upgrade(&self, listed: &[Addon], behind: &[String]) -> Vec<String> {
        let list = StoredList { addons: listed.iter().map(Into::into).collect() };
        let target = fixtures::config("plain", "v1.34.3").cluster;
        for addon in &BOTH {
            on_control_plane(&self.cluster, addon, &list, &target, &self.patches, behind)
                .await
                .unwrap();
        }
        let warning = |event| match event {
            Event::Warning { message, .. } => Some(message),
            _ => None,
        };
        self.said.0.take().into_iter().filter_map(warning).collect()
    }

    async fn workloads(&self) -> [Value; 2] {
        let dns = read::<Deployment>(&self.cluster, "coredns").await;
        let proxy = read::<DaemonSet>(&self.cluster, "kube-proxy").await;
        [dns, proxy].map(|it| it.unwrap().unwrap_or_default())
    }

    async fn tags(&self) -> [String; 2] {
        let tag = |it: Value| Some(live::image(&it, "")?.rsplit_once(':')?.1.to_owned());
        self.workloads().await.map(|it| tag(it).unwrap_or_default())
    }

    async fn edit<K: Resource>(&self, name: &str, edit: impl Fn(&mut Value)) {
        let namespace = if K::KIND == "ClusterRole" { "" } else { SYSTEM };
        let change = |object: &mut Live<K>| {
            let mut tree = to_value(&*object)?;
            edit(&mut tree);
            *object = from_value(tree)?;
            Ok(())
        };
        self.cluster.modify(namespace, name, change).await.unwrap().unwrap();
    }

    async fn corefile(&self) -> Value {
        read::<ConfigMap>(&self.cluster, "coredns").await.unwrap().unwrap()["data"]["Corefile"]
            .take()
    }
}

#[tokio::test]
async fn only_the_image_of_an_edited_workload_changes() {
    let case = Case::new("v1.12.0").await;
    case.edit::<Deployment>("coredns", |it| {
        it["spec"]["replicas"] = 7.into();
        it["spec"]["template"]["spec"]["containers"][0]["futureField"] = true.into();
    })
    .await;
    let before = json!(case.workloads().await).to_string();
    assert!(case.upgrade(&BOTH, &[]).await.is_empty());
    let expected = before.replace("v1.12.0", "v1.12.1").replace("v1.33.4", "v1.34.3");
    assert!(expected.contains("futureField"));
    assert_eq!(json!(case.workloads().await).to_string(), expected);
}

#[tokio::test]
async fn nothing_moves_while_unlisted_or_before_the_last_control_plane() {
    let case = Case::new("v1.12.0").await;
    assert!(case.upgrade(&[], &[]).await.is_empty());
    assert!(case.upgrade(&BOTH, &["cp2".into()]).await.is_empty());
    assert_eq!(case.tags().await, ["v1.12.0", "v1.33.4"]);
}

#[tokio::test]
async fn a_deleted_kube_proxy_warns_once_and_stays_deleted() {
    let case = Case::new("v1.12.0").await;
    case.cluster.delete::<DaemonSet>(SYSTEM, "kube-proxy").await.unwrap();
    let warnings = case.upgrade(&BOTH, &["cp2".into()]).await;
    assert!(matches!(&warnings[..], [it] if it.starts_with("DaemonSet kube-system/kube-proxy")));
    case.cluster.delete::<ConfigMap>(SYSTEM, "kube-proxy").await.unwrap();
    for listed in [&BOTH[..], &[Addon::CoreDns]] {
        let warnings = case.upgrade(listed, &[]).await;
        assert!(
            matches!(&warnings[..], [it] if it.starts_with("ConfigMap kube-system/kube-proxy"))
        );
    }
    assert_eq!(case.tags().await, ["v1.12.1", ""]);
}

#[tokio::test]
async fn a_newer_or_unknown_coredns_keeps_its_image() {
    for (tag, warnings) in [("v1.14.0", 0), ("nightly", 1), ("v1.11.3-mine", 1)] {
        let case = Case::new(tag).await;
        assert_eq!(case.upgrade(&BOTH, &[]).await.len(), warnings, "{tag}");
        assert_eq!(case.tags().await, [tag, "v1.34.3"]);
    }
}

#[tokio::test]
async fn a_stock_corefile_and_the_role_follow_the_image() {
    let case = Case::new("v1.6.7").await;
    let own = json!({"apiGroups": [""], "resources": ["*"], "verbs": ["*"]});
    case.edit::<ClusterRole>("system:coredns", |it| it["rules"] = json!([own])).await;
    case.upgrade(&BOTH, &[]).await;
    assert_eq!(case.corefile().await, corefile::render("cluster.local", "v1.12.1"));
    let role: ClusterRole = case.cluster.get("", "system:coredns").await.unwrap().unwrap();
    let resources: Vec<_> = role.rules.unwrap().into_iter().flat_map(|it| it.resources).collect();
    assert_eq!(resources, [["*"], ["endpointslices"]]);
}

#[tokio::test]
async fn a_customised_corefile_is_kept_and_holds_back_an_image_that_would_refuse_it() {
    for (text, tag, warnings) in [
        (". {\n kubernetes {\n # upstream\n }\n transfer {\n to *\n }\n}", "v1.12.1", 0),
        (". {\n kubernetes a {\n upstream\n }\n}", "v1.6.7", 1),
    ] {
        let case = Case::new("v1.6.7").await;
        case.edit::<ConfigMap>("coredns", |it| it["data"]["Corefile"] = text.into()).await;
        assert_eq!(case.upgrade(&BOTH, &[]).await.len(), warnings);
        assert_eq!((case.corefile().await, &case.tags().await[0][..]), (text.into(), tag));
    }
}

#[tokio::test]
async fn a_patch_that_appends_does_so_once_and_keeps_hand_edits() {
    let (mut case, directory) = (Case::new("v1.12.0").await, tempfile::tempdir().unwrap());
    let pointer = "/spec/template/spec/containers/0/command";
    let patch = json!([{"op": "add", "path": format!("{pointer}/-"), "value": "--v=4"}]);
    std::fs::write(directory.path().join("kubeproxydaemonset+json.json"), patch.to_string())
        .unwrap();
    case.patches =
        Patches::load(&Host::new(case.cluster.events()), Some(directory.path())).unwrap();
    case.edit::<DaemonSet>("kube-proxy", |it| {
        *it.pointer_mut(pointer).unwrap() = json!(["kube-proxy", "--mine"]);
    })
    .await;
    for _ in 0..2 {
        case.upgrade(&BOTH, &[]).await;
        let [_, proxy] = case.workloads().await;
        assert_eq!(proxy.pointer(pointer), Some(&json!(["kube-proxy", "--mine", "--v=4"])));
    }
}
