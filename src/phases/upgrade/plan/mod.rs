//! What an upgrade would do and how to carry it out, as a value. Nothing here changes anything.

mod commands;
mod make;
mod packages;
mod result;
#[cfg(test)]
mod tests;
mod text;

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;

use crate::cluster::addons::StoredList;
use crate::cluster::addons::upgrade::{self as addon_upgrade, AddonUpgradeStatus};
use crate::cluster::versions::Survey;
use crate::cluster::versions::etcd_rules::{self, Verdict};
use crate::cluster::versions::skew::{self, Allowed, Problem};
use crate::components::patches::Patches;
use crate::components::static_pods::{Component, main_container};
use crate::config::release::Version;
use crate::config::{Addon, ClusterConfiguration};
use crate::etcd::{Etcd, RECOVER_MEMBER, Request};
use crate::io::host::Host;
use crate::io::kube::Cluster;
use crate::report::error::Report;
use crate::rollout::manifests::{self, Change};
use commands::{Group, Step};
pub use make::{PlanRequest, make, require_admin};
pub use result::UpgradePlan;

const READY_CHECK: &str = "ControlPlaneNodesReady";

#[derive(Debug)]
pub struct Plan {
    /// As in the stored configuration.
    pub cluster_version: Version,
    /// Best first. Empty if the cluster is up to date.
    pub offers: Vec<UpgradeTarget>,
}

#[derive(Debug)]
pub struct UpgradeTarget {
    pub version: Version,
    pub reason: &'static str,
    pub components: Vec<Move>,
    pub addons: Vec<(String, AddonUpgradeStatus)>,
    /// Of this node's manifests.
    pub hand_edits: Vec<String>,
    pub warnings: Vec<String>,
    /// What `upgrade apply` would refuse.
    pub problems: Vec<Problem>,
    /// Whether the steps begin with `upgrade apply`.
    pub needs_apply: bool,
    /// Empty while there are problems.
    pub steps: Vec<Step>,
    /// After `steps`.
    pub groups: Vec<Group>,
}

/// One component of one node, by image tag or version.
#[derive(Debug)]
pub struct Move {
    pub node: String,
    pub component: &'static str,
    pub current: String,
    pub target: String,
}

/// The cluster as it is, and what the operator asked for.
pub struct PlanInput {
    pub program: &'static str,
    pub survey: Survey,
    pub stored: ClusterConfiguration,
    pub own_node: String,
    pub installed_kubelet: Option<Version>,
    /// This node's came from `node prepare`, so a package would not replace it.
    pub has_prepared_kubelet: bool,
    pub allowed: Allowed,
    pub upgrade_etcd: bool,
    pub ignored_checks: Vec<String>,
    /// A directory that `upgrade apply` has to be given too.
    pub patches_directory: Option<String>,
}

pub struct Planner<'a> {
    pub input: PlanInput,
    pub host: &'a Host,
    pub cluster: &'a Cluster,
    pub addons: &'a StoredList,
    pub patches: &'a Patches,
    /// This node's manifests as last rendered.
    pub recorded: &'a BTreeMap<String, Value>,
}

impl PlanInput {
    fn needs_apply(&self, target: &Version) -> bool {
        self.stored.kubernetes_version != *target
    }

    fn candidates(&self) -> Vec<(Version, &'static str)> {
        let stored = &self.stored.kubernetes_version;
        let (oldest, newest) = self.survey.api_server_range();
        let reached = newest.max(stored.upstream());
        let kubelets = self.survey.nodes.iter().filter_map(|node| node.kubelet.clone());
        let is_unfinished = kubelets.fold(oldest, Version::min) < reached;
        let newer = |version: Option<Version>| version.filter(|it| it.upstream() > reached);
        let begun = if reached == stored.upstream() { stored } else { &reached };
        let mut candidates: Vec<(Version, _)> = Vec::new();
        for (version, reason) in [
            (newer(self.installed_kubelet.clone()), "the kubelet installed on this node"),
            (is_unfinished.then(|| begun.clone()), "some nodes have yet to reach it"),
            (newer(reached.minor().plus(1).newest_known()), "the next minor's newest known patch"),
            (newer(reached.minor().newest_known()), "this minor's newest known patch"),
        ] {
            let is_new = |version: &Version| candidates.iter().all(|(known, _)| known != version);
            candidates.extend(version.filter(is_new).map(|version| (version, reason)));
        }
        candidates
    }

    /// All that follows from the survey alone.
    fn outline(&self, target: &ClusterConfiguration, reason: &'static str) -> UpgradeTarget {
        let version = &target.kubernetes_version;
        let mut offer = UpgradeTarget {
            version: version.clone(),
            reason,
            components: self.moves(target),
            addons: Vec::new(),
            hand_edits: Vec::new(),
            warnings: Vec::new(),
            problems: skew::problems(&self.survey, version, self.allowed),
            needs_apply: self.needs_apply(version),
            steps: Vec::new(),
            groups: Vec::new(),
        };
        let not_ready = self.survey.control_planes_not_ready().join(", ");
        if !not_ready.is_empty() {
            let message = format!("these control-plane nodes are not Ready: {not_ready}");
            let ignores = |name| self.ignored_checks.iter().any(|it| it.eq_ignore_ascii_case(name));
            if ignores("all") || ignores(READY_CHECK) {
                offer.warnings.push(message);
            } else {
                let step = format!("fix them, or pass --ignore-preflight-errors={READY_CHECK}");
                offer.problems.push(Problem::firm(message, step));
            }
        }
        offer
    }

    fn moves(&self, target: &ClusterConfiguration) -> Vec<Move> {
        let version = &target.kubernetes_version;
        let etcd = Version::of_image(&target.etcd_image()).map(|it| it.upstream());
        let mut moves = Vec::new();
        for node in &self.survey.nodes {
            let mut add = |component, current: &str, target: &str| {
                let (current, target) = (current.to_owned(), target.to_owned());
                moves.push(Move { node: node.name.clone(), component, current, target });
            };
            for component in Component::ALL {
                let Some(image) = node.images.get(component.name()) else { continue };
                let is_newer = etcd.is_some() && node.version(component) > etcd;
                let next = match component {
                    Component::Etcd if !self.upgrade_etcd || is_newer => tag(image).to_owned(),
                    Component::Etcd => tag(&target.etcd_image()).to_owned(),
                    _ => version.image_tag(),
                };
                add(component.name(), tag(image), &next);
            }
            let kubelet = node.kubelet.as_ref().map_or("unknown".to_owned(), Version::to_string);
            add("kubelet", &kubelet, &version.upstream().to_string());
        }
        moves
    }
}

impl Planner<'_> {
    pub async fn plan(&self, requested: Option<Version>) -> Result<Plan> {
        let candidates = match requested {
            Some(version) => vec![(version, "as asked")],
            None => self.input.candidates(),
        };
        let mut offers = Vec::new();
        for (version, reason) in candidates {
            offers.push(self.offer(&version, reason).await?);
        }
        offers.sort_by_key(|offer| !offer.problems.is_empty());
        Ok(Plan { cluster_version: self.input.stored.kubernetes_version.clone(), offers })
    }

    async fn offer(&self, version: &Version, reason: &'static str) -> Result<UpgradeTarget> {
        let Self { input, host, cluster, addons, patches, recorded } = self;
        let target = input.stored.upgraded_to(version);
        let mut offer = input.outline(&target, reason);
        let own_manifests =
            (addons.addons.iter().filter(|it| it.built_in().is_none())).map(Addon::from);
        for addon in [Addon::CoreDns, Addon::KubeProxy].into_iter().chain(own_manifests) {
            let status = addon_upgrade::status(cluster, &addon, addons, &target, patches).await?;
            offer.addons.push((addon.name().to_owned(), status));
        }
        if host.exists(Component::ApiServer.manifest_path()) {
            for change in manifests::plan(host, &target, &input.own_node, recorded, patches)? {
                if change.component != Component::Etcd
                    || self.moves_etcd(&change, &mut offer).await?
                {
                    offer.add_change(&input.own_node, &change);
                }
            }
        } else {
            let warning = "hand edits and etcd's rules are checked on a control-plane node only";
            offer.warnings.push(warning.to_owned());
        }
        if offer.problems.is_empty() {
            (offer.steps, offer.groups) = commands::steps(input, version);
        }
        Ok(offer)
    }

    async fn moves_etcd(&self, change: &Change, offer: &mut UpgradeTarget) -> Result<bool> {
        if !self.input.upgrade_etcd || !change.is_needed() {
            return Ok(self.input.upgrade_etcd);
        }
        let Some(etcd) = Etcd::on_this_node(self.host)? else { return Ok(false) };
        let membership = etcd.observe().await;
        let objection = membership.may(Request::Stop).objection();
        offer.problems.extend(objection.map(|it| Problem::firm(it, RECOVER_MEMBER)));
        let (local, members) = crate::rollout::etcd_guard::versions(&membership, change);
        let Some(local) = local else { return Ok(true) };
        let kubernetes = &self.input.stored.kubernetes_version;
        match etcd_rules::check(&local, &members, &change.next, kubernetes) {
            Ok(Verdict::Go { warning }) => offer.warnings.extend(warning),
            Ok(Verdict::GoThrough { image }) => {
                offer
                    .warnings
                    .push(format!("etcd passes through {image} first, which is pulled too"));
            }
            Ok(Verdict::Skip { reason }) => {
                offer.warnings.push(reason);
                return Ok(false);
            }
            Err(refusal) => {
                let Report { message, next_step, .. } = Report::from(&refusal);
                offer.problems.push(Problem::firm(message, next_step.unwrap_or_default()));
            }
        }
        Ok(true)
    }
}

impl UpgradeTarget {
    /// A patch or a hand edit may give this node another image than the configuration does.
    fn add_change(&mut self, own_node: &str, change: &Change) {
        let name = change.component.name();
        let row = self.components.iter_mut().find(|it| it.node == own_node && it.component == name);
        let image = main_container(&change.next).and_then(|container| container["image"].as_str());
        if let (Some(row), Some(image), true) = (row, image, change.conflicts.is_empty()) {
            row.target = tag(image).to_owned();
        }
        self.hand_edits.extend(change.edits.iter().map(|edit| format!("{name}: {edit}")));
        self.problems.extend(change.conflicts.iter().map(|conflict| {
            Problem::firm(
                format!("a hand edit of {name} conflicts: {conflict}"),
                "undo it, or state the value you want in the stored configuration or in a patch",
            )
        }));
    }
}

pub fn tag(image: &str) -> &str {
    let name = image.split('@').next().and_then(|it| it.rsplit('/').next());
    name.and_then(|name| name.split_once(':')).map_or("untagged", |(_, tag)| tag)
}
