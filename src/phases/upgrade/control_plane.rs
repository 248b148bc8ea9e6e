//! The `control-plane` phase.

use std::path::PathBuf;

use anyhow::Result;

use super::{Context, Upgrade};
use crate::host::paths;
use crate::phases::Rollout;
use crate::pki::{KeyPool, Pki, Renewable};
use crate::static_pods::Component;
use crate::upgrade::manifests::unified_diff;
use crate::workflow::Operation;
use crate::workflow::{Phase, Record};

pub fn phase() -> Phase<Upgrade> {
    Phase::new(
        "control-plane",
        "Replace this node's components one by one, or roll them all back",
        run,
    )
    .unless(|context| (!context.input.is_control_plane).then_some("this node is a worker"))
}

async fn run(context: &Context) -> Result<()> {
    let Upgrade { target, options, cluster, backup, .. } = &context.input;
    let (changes, rollout) = (
        context.changes().await?,
        Rollout { operation: Operation::Upgrade, swapper: context.swapper(), backup },
    );
    let (needed, unchanged): (Vec<_>, Vec<_>) =
        changes.iter().partition(|change| change.is_needed());
    for change in &unchanged {
        context.events.step(format!("{} is unchanged, and is not restarted", change.component));
    }
    let is_resumed = Record::load(&context.host)?.rollout.is_some();
    if needed.is_empty() && !is_resumed {
        return rollout.commit(changes);
    }

    let keys = KeyPool::new(target.cluster.key_algorithm());
    let pki = Pki::new(&context.host, &target.cluster, &keys);
    let renewable: &[Renewable] = if options.renew_certificates { &Renewable::ALL } else { &[] };
    let files = |item: &Renewable| item.files(&target.cluster.certificates_dir, paths::KUBERNETES);
    let files: Vec<PathBuf> = renewable.iter().flat_map(files).collect();
    keys.prepare(renewable.len());
    let renew = async |chosen: &dyn Fn(&Renewable) -> bool| {
        for item in renewable.iter().filter(|item| chosen(item)) {
            pki.renew(*item, paths::KUBERNETES).await?;
        }
        anyhow::Ok(())
    };

    if context.host.is_dry_run() {
        for change in &needed {
            context.events.output(unified_diff(change, options.diff_context)?);
        }
    }
    context.begin()?;
    let before_restart =
        async |component| renew(&|item| Renewable::of(component).contains(item)).await;
    rollout.run(cluster, context.node_name(), &needed, &files, before_restart).await?;
    // These take effect without a restart: etcd reads its files at each connection.
    let restarted = |component| needed.iter().any(|change| change.component == component);
    let waits_for_restart = |item: &Renewable| {
        let mut owners =
            Component::ALL.into_iter().filter(|owner| Renewable::of(*owner).contains(item));
        owners.any(|owner| owner != Component::Etcd || restarted(owner))
    };
    renew(&|item| !waits_for_restart(item)).await?;
    context.remember_patches()?;
    rollout.commit(changes)?;
    context
        .events
        .step(format!("this node's control plane is at {}", target.cluster.kubernetes_version));
    Ok(())
}
