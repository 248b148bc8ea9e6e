//! The result of `upgrade plan`, whose fields are those of kubeadm's `UpgradePlan`.

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Plan, UpgradeTarget, tag};
use crate::cluster::addons::upgrade::AddonUpgradeStatus;
use crate::report::error::{Code, Failure};
use crate::report::output_type::OutputType;
use crate::report::result::CommandResult;
use crate::report::table::table;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UpgradePlan {
    #[serde(flatten)]
    output_type: OutputType,
    /// Best first. Empty if the cluster is up to date.
    available_upgrades: Vec<AvailableUpgrade>,
    /// The API versions of kube-proxy's and the kubelet's configuration.
    config_versions: [ConfigVersion; 2],
    #[serde(skip)]
    plan: Plan,
    #[serde(skip)]
    program: &'static str,
}

#[derive(Serialize, JsonSchema)]
struct AvailableUpgrade {
    /// Why this version is offered.
    description: &'static str,
    /// Each node's components, and then the addons that would change.
    components: Vec<ComponentUpgrade>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ComponentUpgrade {
    /// Such as `kube-apiserver`, `kubelet` or `CoreDNS`.
    name: String,
    /// The version or image tag that runs now.
    current_version: String,
    /// The one after the upgrade.
    new_version: String,
    /// Absent for an addon.
    #[serde(skip_serializing_if = "Option::is_none")]
    node_name: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ConfigVersion {
    /// The API group of the component's configuration.
    group: &'static str,
    /// The version that the cluster stores.
    current_version: &'static str,
    /// The version that the target release wants.
    preferred_version: &'static str,
    /// Always false.
    manual_upgrade_required: bool,
}

impl UpgradePlan {
    pub fn new(plan: Plan, program: &'static str) -> Self {
        // Each has had one version in every supported release.
        let unchanged = |group, version| ConfigVersion {
            group,
            current_version: version,
            preferred_version: version,
            manual_upgrade_required: false,
        };
        Self {
            output_type: OutputType::new("UpgradePlan"),
            available_upgrades: plan.offers.iter().map(available).collect(),
            config_versions: [
                unchanged("kubeproxy.config.k8s.io", "v1alpha1"),
                unchanged("kubelet.config.k8s.io", "v1beta1"),
            ],
            plan,
            program,
        }
    }

    pub fn has_remarks(&self) -> bool {
        self.plan.offers.iter().any(|it| !it.problems.is_empty() || !it.warnings.is_empty())
    }

    /// Fails if `upgrade apply` would refuse the best offer.
    pub fn require_possible(&self) -> Result<()> {
        match self.plan.offers.first() {
            Some(offer) if !offer.problems.is_empty() => {
                let message = format!("the cluster is not ready for {}", offer.version);
                bail!(
                    Failure::new(Code::Preflight, message)
                        .next_step("see what is in the way, above")
                )
            }
            _ => Ok(()),
        }
    }
}

impl CommandResult for UpgradePlan {
    fn text(&self) -> Option<String> {
        let rows = self.plan.offers.iter().take(1).flat_map(UpgradeTarget::rows);
        let components = table(["NODE", "COMPONENT", "CURRENT", "TARGET"], rows);
        Some(self.plan.to_text(self.program, &components))
    }
}

fn available(offer: &UpgradeTarget) -> AvailableUpgrade {
    let on_nodes = offer.components.iter().map(|it| ComponentUpgrade {
        name: it.component.to_owned(),
        current_version: it.current.clone(),
        new_version: it.target.clone(),
        node_name: Some(it.node.clone()),
    });
    let addons = offer.addons.iter().filter_map(|(name, status)| {
        let AddonUpgradeStatus::Upgrade { from, to, .. } = status else { return None };
        Some(ComponentUpgrade {
            name: if name == "coredns" { "CoreDNS" } else { name }.to_owned(),
            current_version: tag(from).to_owned(),
            new_version: tag(to).to_owned(),
            node_name: None,
        })
    });
    AvailableUpgrade { description: offer.reason, components: on_nodes.chain(addons).collect() }
}
