//! A plan as kubeadm's `UpgradePlan`.

use serde_json::{Value, json};

use crate::cli::output::Document;
use crate::cluster::addons::upgrade::AddonUpgradeStatus;
use crate::phases::upgrade::plan::{Move, Plan, UpgradeTarget, tag};

pub fn document(plan: &Plan) -> Document<Value> {
    let current = |group: &str, version: &str| {
        json!({
            "group": group,
            "currentVersion": version,
            "preferredVersion": version,
            "manualUpgradeRequired": false,
        })
    };
    let upgrades: Vec<_> = plan.offers.iter().map(upgrade).collect();
    // Each has had one version in every supported release.
    let versions = [
        current("kubeproxy.config.k8s.io", "v1alpha1"),
        current("kubelet.config.k8s.io", "v1beta1"),
    ];
    Document::new("UpgradePlan", json!({"availableUpgrades": upgrades, "configVersions": versions}))
}

fn upgrade(offer: &UpgradeTarget) -> Value {
    let on_node = |Move { node, component, current, target }: &Move| json!({"name": component, "currentVersion": current, "newVersion": target, "nodeName": node});
    let addons = offer.addons.iter().filter_map(|addon| {
        let AddonUpgradeStatus::Upgrade { from, to, .. } = &addon.status else { return None };
        let name = if addon.name == "coredns" { "CoreDNS" } else { &addon.name };
        Some(json!({"name": name, "currentVersion": tag(from), "newVersion": tag(to)}))
    });
    let components: Vec<_> = offer.components.iter().map(on_node).chain(addons).collect();
    json!({"description": offer.reason, "components": components})
}
