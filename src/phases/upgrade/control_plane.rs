//! The `control-plane` phase.

use anyhow::Result;

use super::{Context, Upgrade};
use crate::components::static_pods::Component;
use crate::io::host::paths;
use crate::node::record::{Action, ChangeKind, Record, Settings, Step, Transaction};
use crate::pki::{Pki, Renewable, Renewal};
use crate::rollout::Backup;
use crate::rollout::manifests::{self, Change, unified_diff};
use crate::workflow::Phase;

const PHASE: &str = "control-plane";

pub fn phase() -> Phase<Upgrade> {
    Phase::new(PHASE, "Replace this node's components in order, or roll them all back", run)
        .unless(|context| (!context.input.is_control_plane).then_some("this node is a worker"))
}

async fn run(context: &Context) -> Result<()> {
    let Upgrade { target, options, rollout, patches, .. } = &context.input;
    let changes = context.changes().await?;
    let (needed, unchanged): (Vec<_>, Vec<_>) =
        changes.iter().partition(|change| change.is_needed());
    for change in &unchanged {
        context.events.step(format!("{} is unchanged, and is not restarted", change.component));
    }
    let manifests = manifests::rendered_by_name(changes);
    if needed.is_empty() {
        return Record::update(&context.host, |record| record.manifests.extend(manifests));
    }
    if context.host.is_dry_run() {
        for change in &needed {
            context.events.output(unified_diff(change, options.diff_context)?);
        }
    }
    let backup = Backup::new(ChangeKind::Upgrade);
    let plan = Transaction {
        takes_snapshot: true,
        timeout: target.init.timeouts.upgrade_manifests,
        on_commit: Settings { manifests, patches: Some(patches.clone()), configuration: None },
        ..Transaction::new(ChangeKind::Upgrade, backup.directory(), steps(context, &needed).await?)
    };
    rollout.begin(plan).await?;
    rollout.run_phase(PHASE).await?;
    rollout.commit()?;
    context
        .events
        .step(format!("this node's control plane is at {}", target.cluster.kubernetes_version));
    Ok(())
}

/// A component's certificates are renewed just before it restarts.
async fn steps(context: &Context, needed: &[&Change]) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    // The controller manager and the scheduler need only the API server, so they go together.
    for together in needed.chunk_by(|first, _| first.component == Component::ControllerManager) {
        for change in together {
            steps.extend(renew(context, Renewable::of(change.component)).await?);
        }
        for (position, change) in together.iter().enumerate() {
            for (live, next) in change.stages() {
                let step = Step::replace(PHASE, change.component, live, next);
                steps.push(Step { runs_with_previous: position > 0, ..step });
            }
        }
    }
    // Those that were not replaced may have given up while the API was away.
    steps.push(Step::new(PHASE, Action::AwaitHealth));

    // These take effect without a restart: etcd reads its files at each connection.
    let replaces_etcd = needed.iter().any(|change| change.component == Component::Etcd);
    let mut others = Renewable::ALL.to_vec();
    for component in Component::ALL.into_iter().filter(|it| *it != Component::Etcd || replaces_etcd)
    {
        others.retain(|item| !Renewable::of(component).contains(item));
    }
    steps.extend(renew(context, &others).await?);
    Ok(steps)
}

async fn renew(context: &Context, items: &[Renewable]) -> Result<Option<Step>> {
    let Upgrade { target, options, keys, .. } = &context.input;
    let (pki, mut renewals) =
        (Pki::new(&context.host, &target.cluster, keys), Vec::<Renewal>::new());
    for item in items.iter().filter(|_| options.renew_certificates) {
        renewals.extend(pki.plan_renewal(*item, paths::KUBERNETES).await?);
    }
    Ok(Step::renew(PHASE, renewals))
}
