//! Plans with a bundle, and with custom addons.

use serde_json::json;

use super::case::{Case, usual};
use crate::config::{Addon, AddonSource};
use crate::fleet::file::Bundled;
use crate::node::bundle::{BundledImage, Contents};
use crate::phases::bundle::needs;
use crate::phases::bundle::on_host::{HostContents, HostImage};

const PAUSE: &str = "registry.k8s.io/pause:3.10.1";

/// With a bundle of all that the file's version needs, and hosts that have none of it.
fn bundled(mut case: Case) -> Case {
    case.file.config.cluster.addons = Some(Vec::new());
    let (digest, version) = (format!("sha256:{}", "1".repeat(64)), case.file.version());
    let needed = needs::images(&case.file.config, &case.file.loaded_patches, version).unwrap();
    let image = |(name, used_by)| json!({"name": name, "usedBy": used_by, "architectures": ["amd64"], "mediaType": "", "manifest": {"digest": digest, "size": 1}});
    let contents = json!({
        "architectures": ["amd64"],
        "images": Vec::from_iter(needed.into_iter().map(image)),
        "kubelets": [{"version": version, "architecture": "amd64", "digest": digest, "size": 1}],
        "charts": [],
    });
    let contents = serde_json::from_value(contents).unwrap();
    case.file.bundled = Some(Bundled { contents, addon_images: Vec::new() });
    for (index, host) in case.survey.hosts.iter_mut().enumerate() {
        host.answer.as_mut().ok().unwrap().status.architecture = "amd64".to_owned();
        case.survey.contents.insert(index, HostContents::default());
    }
    case
}

fn contents(case: &mut Case) -> &mut Contents {
    &mut case.file.bundled.as_mut().unwrap().contents
}

#[test]
fn a_host_gets_only_what_it_lacks() {
    bundled(Case::blank("cp1 w1", "1.34.1")).gives(&[
        "cp1: receive kubelet v1.34.1, prepare with kubelet v1.34.1, receive 5 images",
        "cp1: init a new cluster",
        &format!("w1: receive kubelet v1.34.1, prepare with kubelet v1.34.1, receive {PAUSE}"),
        "w1: join",
    ]);

    let mut case = bundled(Case::running("cp1", "1.34.1"));
    let present = |it: &BundledImage| HostImage {
        name: it.name.clone(),
        digest: it.manifest.digest.to_string(),
        pinned: true,
    };
    let images: Vec<_> = contents(&mut case).images.iter().map(present).collect();
    let with = |change: fn(&mut Vec<HostImage>)| {
        let (mut case, mut images) = (case.clone(), images.clone());
        change(&mut images);
        case.survey.contents.insert(0, HostContents { images, ..HostContents::default() });
        case
    };
    with(|_| ()).gives(&[]);
    with(|all| all[0].pinned = false).gives(&[&format!("cp1: pin {PAUSE}")]);
    with(|all| all[0].digest.clear()).gives(&[&format!("cp1: receive {PAUSE}")]);
    let mut surplus = with(|all| {
        all.push(HostImage { name: "example.com/old:1".parse().unwrap(), ..all[0].clone() })
    });
    surplus.gives(&["cp1: unpin example.com/old:1"]);

    // It may be this addon's.
    let kept = Addon::custom("kept", AddonSource::Installed { release_namespace: None });
    surplus.file.config.cluster.addons = Some(vec![kept]);
    surplus.gives(&[]);
    surplus.and("w1").is_refused("the images of addon kept");
}

#[test]
fn what_the_bundle_lacks_is_refused() {
    let case = bundled(Case::blank("cp1 w1", "1.34.1"));
    let without = |change: fn(&mut Contents)| {
        let mut case = case.clone();
        change(contents(&mut case));
        case
    };
    without(|it| it.kubelets.clear()).is_refused("lacks kubelet v1.34.1 for amd64");
    without(|it| drop(it.images.remove(0))).is_refused(&format!("lacks the image {PAUSE}"));
    case.with("w1", json!({"architecture": "arm64"})).is_refused("lacks images for arm64");
    bundled(Case::running("cp1", "1.32.1").wanting("1.34.1")).is_refused("kube-apiserver:v1.33.1");
}

#[test]
fn custom_addons_come_after_the_joins() {
    usual()
        .and("w2")
        .cluster(|it| it.addon_changes.push("addon web: install".to_owned()))
        .gives(&["w2: prepare with kubelet v1.34.1", "w2: join", "cp1: apply the addons"]);
}
