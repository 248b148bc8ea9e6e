//! Working out what is to change, showing it, and asking.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::{Context, NodeChanges, Plan, Reconfigure, addons, full_etcd, rules};
use crate::components::static_pods::{self, Component};
use crate::node::health::{ComponentWatch, KubeletWatch};
use crate::node::preflight::{self, Checks};
use crate::node::record::Record;
use crate::pki::{KeyPool, Pki};
use crate::report::difference::Difference;
use crate::report::error::{Code, Failure};
use crate::rollout::etcd_guard::{self, Pulls};
use crate::rollout::manifests;
use crate::{etcd, node};

const DIFF_CONTEXT: usize = 2;
const RESTART_TIME: std::time::Duration = std::time::Duration::from_secs(30);

pub async fn plan(context: &Context) -> Result<Plan> {
    let host = &context.host;
    let Reconfigure { stored, cluster, patches, .. } = &context.input;
    let target = context.target();
    let settings = rules::differences(stored, target)?;
    rules::check_fields(stored, target, &settings)?;
    let version = &stored.cluster.kubernetes_version;
    if let Some(running) = node::version(host)?.filter(|it| it.upstream() != version.upstream()) {
        let message =
            format!("this node runs {running}, and the cluster's configuration says {version}");
        bail!(
            Failure::new(Code::Preflight, message)
                .next_step("finish the upgrade first; `kubestrap upgrade plan` shows how")
        );
    }

    let mut node = NodeChanges::plan(host, cluster, stored, target, patches).await?;
    node.kubelet.edits.accept(&context.events)?;
    manifests::accept_edits(&node.manifests, &context.events)?;
    rules::check_manifests(&node.manifests)?;
    let policy = target.init.node_registration.image_pull_policy;
    let pulls = Pulls { policy, ignored_checks: &context.input.ignored_checks };
    if let Some(etcd) = node.manifests.iter_mut().find(|it| it.component == Component::Etcd)
        && !etcd_guard::may_upgrade(host, etcd, version, &pulls).await?
    {
        bail!(
            Failure::new(Code::Preflight, "etcd cannot be given that version")
                .next_step("set etcd.local.imageTag to the one that runs, or leave it out")
        );
    }
    let keys = KeyPool::new(target.cluster.key_algorithm());
    node.names
        .iter()
        .try_for_each(|change| Pki::new(host, &target.cluster, &keys).require_signer(change))?;
    if node.snapshot_timer.is_some() {
        node::snapshot_timer::check(host, target.cluster.snapshots.as_ref()).await?;
    }
    let addons = addons::plan(context, &settings).await?;
    Ok(Plan { settings, node, addons, etcd_is_full: etcd::is_full(host).await })
}

pub async fn run(context: &Context) -> Result<()> {
    let host = &context.host;
    let Reconfigure { ignored_checks, is_confirmed, .. } = &context.input;
    let target = context.target();
    let registration = &target.init.node_registration;
    let mut checks = Checks::new(host, ignored_checks);
    checks.root();
    checks.finish()?;
    let plan = context.plan().await?;
    if !plan.node.kubelet.differences.is_empty() {
        checks.kubelet_starts(registration, &target.cluster, &plan.node.kubelet.next).await;
        warn_of_overriding_flags(context, plan).await;
    }
    for change in plan.node.needed() {
        checks.mounts(&change.next);
        checks.flags(&change.next);
    }
    checks.finish()?;
    if plan.etcd_is_full {
        full_etcd::check(context, plan).await?;
    } else {
        refuse_what_is_unhealthy(context, plan).await?;
    }
    if context.input.patches != Record::load(host)?.patches {
        context.events.note("this node remembers these patches. Any for an addon apply from its next upgrade or `init phase addon`");
    }
    let has_changes = show(context, plan)?;
    if context.input.fails_on_drift && (has_changes || plan.node.has_hand_edits()) {
        bail!(Failure::new(Code::Unhealthy, "there is drift, as shown").next_step(
            "run this without --dry-run and --fail-on-drift; undo hand edits, or put them in the configuration"
        ));
    }
    if !has_changes {
        context.events.step("nothing differs");
        return Ok(());
    }
    context.confirm("Apply these changes", "--yes", *is_confirmed)?;

    let images =
        plan.node.needed().into_iter().filter_map(|change| static_pods::image(&change.next));
    let images: Vec<_> = images.map(String::from).collect();
    if images.is_empty() {
        return Ok(());
    }
    let (socket, policy) = (&registration.cri_socket, registration.image_pull_policy);
    preflight::pull_images(host, socket, &images, policy, true, ignored_checks).await
}

/// Most of the kubelet's flags are spelt as their field is, or as its start.
async fn warn_of_overriding_flags(context: &Context, plan: &Plan) {
    let spelling = |name: &str| name.replace('-', "").to_lowercase();
    let own = context.target().init.node_registration.kubelet_extra_args.iter().cloned();
    let names: BTreeSet<_> =
        own.chain(context.host.kubelet_unit_flags().await).map(|it| it.name).collect();
    for name in names.iter().filter(|name| name.contains('-') && *name != "feature-gates") {
        let is_its_field = |it: &&Difference| spelling(&it.path).starts_with(&spelling(name));
        if let Some(field) = plan.node.kubelet.differences.iter().find(is_its_field) {
            context.events.warn("kubelet-flag-wins", format!("on this node the kubelet's --{name} overrides {}, so the new value is not tried here", field.path));
        }
    }
}

/// A fault that the change cannot fix would be taken for its result, and no rollback could end it.
async fn refuse_what_is_unhealthy(context: &Context, Plan { node, .. }: &Plan) -> Result<()> {
    let (host, socket) = (&context.host, &context.target().init.node_registration.cri_socket);
    if node.is_empty() {
        return Ok(());
    }
    let unhealthy = |fault: String| {
        Failure::new(Code::Preflight, format!("this node is not healthy as it is: {fault}"))
            .next_step("fix that first; `kubestrap doctor` helps")
    };
    if node.kubelet.differences.is_empty()
        && let Some(fault) = KubeletWatch::new(host).fault().await?
    {
        bail!(unhealthy(fault));
    }
    let mut staying = Component::ALL.to_vec();
    staying.retain(|it| node.needed().iter().all(|change| change.component != *it));
    staying.retain(|it| node.restarts.iter().all(|(component, _)| component != it));
    // One may just be restarting, as after a change on another node.
    let watch = ComponentWatch::new(host, socket, &staying, &context.input.kubeconfig).await?;
    Ok(watch.until_healthy(RESTART_TIME).await.map_err(|error| unhealthy(format!("{error:#}")))?)
}

/// Returns whether there was anything to show.
fn show(context: &Context, plan: &Plan) -> Result<bool> {
    let cluster: Vec<_> =
        plan.settings.iter().map(ToString::to_string).chain(plan.addons.summary()).collect();
    let node = plan.node.summary();
    context.result().cluster_changes = Some(cluster.clone());
    context.result().node_changes = Some(node.clone());
    for (title, lines) in
        [("In the cluster".to_owned(), &cluster), (format!("On {}", context.node_name()), &node)]
    {
        if !lines.is_empty() {
            context.events.output(format!("{title}:\n  {}", lines.join("\n  ")));
        }
    }
    for change in plan.node.needed() {
        context.events.output(manifests::unified_diff(change, DIFF_CONTEXT)?);
    }
    for (field, effect) in rules::FOR_LATER {
        if plan.settings.iter().any(|it| it.path == field) {
            context.events.note(format!("{field} {effect}"));
        }
    }
    Ok(!(cluster.is_empty() && node.is_empty()))
}
