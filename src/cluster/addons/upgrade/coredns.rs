//! What CoreDNS needs beyond a new image, and when it is better off with the old one.

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};

use super::AddonUpgradeStatus;
use crate::cluster::addons::coredns::{COREFILE, ROLE, permissions};
use crate::cluster::addons::corefile;
use crate::components::component_config;
use crate::config::Addon;
use crate::config::release::Version;
use crate::io::kube::{Cluster, SYSTEM};

/// A tag with a suffix is someone's own build, which may have plugins that the stock image lacks.
fn release_of(image: &str) -> Option<Version> {
    Version::of_image(image).filter(|version| *version == version.upstream())
}

pub fn status(live: &str, wanted: &str, settings: &ConfigMap) -> AddonUpgradeStatus {
    let unknown = |image| format!("the tag of {image} is not that of a CoreDNS release");
    let (image, warning) = match (release_of(live), release_of(wanted)) {
        // Only the operator's own configuration can ask for such a tag.
        (_, None) => (wanted, Some(format!("{}, so the Corefile is not checked", unknown(wanted)))),
        (None, _) => (live, Some(format!("{}, so it is not replaced by {wanted}", unknown(live)))),
        (Some(from), Some(to)) if to < from => (live, None),
        (Some(from), Some(to)) => {
            let text = component_config::entry(settings, COREFILE).unwrap_or_default();
            let removed = corefile::removed_between(text, &from, &to).join(", ");
            if removed.is_empty() {
                (wanted, None)
            } else {
                let warning = format!(
                    "CoreDNS stays at {from}: the Corefile uses {removed}, with which {to} would \
                     not start. Edit ConfigMap {SYSTEM}/coredns, then run `kubestrap upgrade node \
                     phase addon coredns`"
                );
                (live, Some(warning))
            }
        }
    };
    AddonUpgradeStatus::Upgrade { from: live.to_owned(), to: image.to_owned(), warning }
}

/// Adds the rules that the role lacks. An operator who deleted it grants them some other way.
pub async fn grant_permissions(cluster: &Cluster) -> Result<()> {
    let needed = permissions().0.rules.unwrap_or_default();
    let add_missing = |role: &mut ClusterRole| {
        let rules = role.rules.get_or_insert_default();
        for rule in &needed {
            if !rules.iter().any(|granted| covers(granted, rule)) {
                rules.push(rule.clone());
            }
        }
        Ok(())
    };
    cluster.modify("", ROLE, add_missing).await.map(drop)
}

fn covers(granted: &PolicyRule, needed: &PolicyRule) -> bool {
    let lists = |rule: &PolicyRule| {
        [rule.api_groups.clone(), rule.resources.clone(), Some(rule.verbs.clone())]
            .map(Option::unwrap_or_default)
    };
    let is_unrestricted = granted.resource_names.as_ref().is_none_or(Vec::is_empty);
    is_unrestricted
        && lists(granted).iter().zip(lists(needed)).all(|(granted, needed)| {
            needed.iter().all(|item| granted.iter().any(|it| it == item || it == "*"))
        })
}

pub async fn renew_stock_corefile(cluster: &Cluster, domain: &str, image: &str) -> Result<()> {
    let Some(version) = release_of(image) else { return Ok(()) };
    let renew = |settings: &mut ConfigMap| {
        let text = settings.data.as_mut().and_then(|data| data.get_mut(COREFILE));
        if let Some(text) = text.filter(|text| corefile::is_stock(text, domain)) {
            *text = corefile::render(domain, &version.to_string());
        }
        Ok(())
    };
    cluster.modify(SYSTEM, Addon::CoreDns.name(), renew).await.map(drop)
}
