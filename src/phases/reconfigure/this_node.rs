//! The phases that change this node. They are one transaction, from `backup` to `commit`.

use anyhow::{Result, bail};

use super::{Context, Plan, Reconfigure, full_etcd, rules};
use crate::cluster::stored_config;
use crate::components::kubelet::RENDERED_DOCUMENT;
use crate::components::static_pods::{Component, ENCRYPTION_FLAG};
use crate::config::{InitConfig, Sources};
use crate::node::record::{Action, ChangeKind, Record, Settings, Step, Transaction};
use crate::node::{health, snapshot_timer};
use crate::pki::{KeyPool, Pki};
use crate::report::error::{Code, Failure};
use crate::rollout::{Backup, manifests};

const KUBELET: &str = "kubelet";
const CERTIFICATES: &str = "certificates";
const CONTROL_PLANE: &str = "control-plane";

pub async fn back_up(context: &Context) -> Result<()> {
    let plan = context.plan().await?;
    let Reconfigure { rollout, is_control_plane, .. } = &context.input;
    let steps = steps(context, plan)?;
    if steps.is_empty() && plan.settings.is_empty() && plan.addons.summary().is_empty() {
        return Ok(());
    }
    let mut on_commit = settings(context, plan)?;
    // Until they are stored, new encryption flags count as a hand edit, which no command drops.
    let keys = |config: &InitConfig| {
        config.cluster.api_server.component.extra_args.get(ENCRYPTION_FLAG).map(String::from)
    };
    if keys(context.target()).is_some_and(|wanted| Some(wanted) != keys(&context.input.stored)) {
        on_commit.manifests.remove(Component::ApiServer.name());
    }
    let backup = Backup::new(ChangeKind::Reconfigure);
    let transaction = Transaction {
        takes_snapshot: plan.node.needed().iter().any(|it| it.component == Component::Etcd),
        timeout: context.target().init.timeouts.upgrade_manifests,
        on_commit,
        ..Transaction::new(ChangeKind::Reconfigure, backup.directory(), steps)
    };
    if *is_control_plane {
        rollout.hold_lease(&transaction).await?;
        refuse_if_modified_externally(context).await?;
    }
    rollout.begin(transaction).await
}

fn steps(context: &Context, Plan { node, .. }: &Plan) -> Result<Vec<Step>> {
    let (cluster, mut steps) = (&context.target().cluster, Vec::new());
    if let Some(file) = node.kubelet.file()? {
        steps.push(Step::new(
            KUBELET,
            Action::WriteFiles { files: vec![file], summaries: Vec::new() },
        ));
        steps.push(Step::new(KUBELET, Action::RestartKubelet));
    }
    let keys = KeyPool::new(cluster.key_algorithm());
    let pki = Pki::new(&context.host, cluster, &keys);
    let reissued = node.names.iter().map(|change| pki.reissue(change)).collect::<Result<_>>()?;
    steps.extend(Step::renew(CERTIFICATES, reissued));
    for change in &node.manifests {
        let component = change.component;
        if change.is_needed() {
            let replace = |(live, next)| Step::replace(CONTROL_PLANE, component, live, next);
            steps.extend(change.stages().map(replace));
        } else if node.restarts.iter().any(|(it, _)| *it == component) {
            steps.push(
                Step::restart(CONTROL_PLANE, component, change.live.clone()).with_nothing_to_undo(),
            );
        }
    }
    if context.input.is_control_plane && !steps.is_empty() {
        steps.push(Step::new(CONTROL_PLANE, Action::AwaitHealth));
    }
    Ok(steps)
}

fn settings(context: &Context, plan: &Plan) -> Result<Settings> {
    let mut manifests = manifests::rendered_by_name(&plan.node.manifests);
    manifests.insert(RENDERED_DOCUMENT.to_owned(), plan.node.kubelet.rendered.clone());
    Ok(Settings {
        manifests,
        patches: Some(context.input.patches.clone()),
        configuration: configuration_to_record(context, plan)?,
    })
}

/// The question, or the Lease, may have taken a while.
async fn refuse_if_modified_externally(context: &Context) -> Result<()> {
    let Reconfigure { cluster, stored, .. } = &context.input;
    let mut sources = Sources::new();
    for (origin, text) in stored_config::documents(cluster).await? {
        sources.stored(&origin, &text);
    }
    sources.fallback(
        crate::config::Kind::Init,
        "localAPIEndpoint.bindPort",
        stored.init.local_api_endpoint.bind_port,
    );
    let mut now = sources.init()?.value;
    now.init = stored.init.clone();
    if let Some(difference) = rules::differences(stored, &now)?.first() {
        let message =
            format!("someone has changed the stored configuration meanwhile: {difference}");
        bail!(
            Failure::new(Code::Conflict, message)
                .next_step("run this command again, to see the difference as it is now")
        );
    }
    Ok(())
}

pub async fn record_settings(context: &Context) -> Result<()> {
    let settings = settings(context, context.plan().await?)?;
    Record::update(&context.host, |record| settings.apply_to(record))
}

pub async fn kubelet(context: &Context) -> Result<()> {
    context.input.rollout.run_phase(KUBELET).await?;
    crate::cluster::kubelets::warn_of_approval(&context.host, context.node_name())
}

pub async fn certificates(context: &Context) -> Result<()> {
    context.input.rollout.run_phase(CERTIFICATES).await
}

pub async fn control_plane(context: &Context) -> Result<()> {
    let node = &context.plan().await?.node;
    let mut result = context.input.rollout.run_phase(CONTROL_PLANE).await;
    let failure = result.as_mut().err().and_then(|error| error.downcast_mut::<Failure>());
    if let (Some(failure), Some((component, file))) = (failure, node.restarts.first()) {
        failure.try_first(format!(
            "if {component} complains of {}, correct that file; the kubelet then starts it again",
            file.display()
        ));
    }
    result?;
    if node.names.is_empty() {
        return Ok(());
    }
    let limit = context.target().init.timeouts.upgrade_manifests.into();
    health::await_served_certificates(&context.host, limit).await
}

pub async fn commit(context: &Context) -> Result<()> {
    let (plan, rollout) = (context.plan().await?, &context.input.rollout);
    if rollout.transaction().is_some_and(|it| !it.is_committed()) {
        rollout.commit()?;
    } else {
        // Patches that change nothing on this node are remembered all the same.
        record_settings(context).await?;
    }
    if plan.etcd_is_full {
        full_etcd::disarm(context).await?;
    }
    if context.input.is_control_plane {
        stored_config::make_history_private(&context.input.cluster).await?;
        snapshot_timer::bring_in_line(&context.host, context.target().cluster.snapshots.as_ref())
            .await?;
    }
    Ok(())
}

/// What commands fall back on while the API is down. Only a node that init set up has that.
/// `None` leaves the record's as it is.
fn configuration_to_record(context: &Context, plan: &Plan) -> Result<Option<String>> {
    let Some(text) = Record::load(&context.host)?.configuration else { return Ok(None) };
    let Ok(recorded) = Sources::new().stored("the node's record", &text).init() else {
        return Ok(None);
    };
    let (recorded, target) = (recorded.value, context.target());
    if plan.addons.summary().is_empty() && rules::mean_the_same(&recorded, target)? {
        return Ok(None);
    }
    Ok(Some(InitConfig { init: recorded.init, ..target.clone() }.to_yaml()?))
}
