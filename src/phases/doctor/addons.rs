//! The addons, as `addon list` sees them.

use anyhow::Result;

use super::Context;
use super::objects::report_missing;
use crate::cluster::addon_status::{AddonKind, AddonStatus, Inspection};
use crate::cluster::addons::{self, health::Health};
use crate::config::Addon;
use crate::io::kube::Cluster;
use crate::node::record::Record;
use crate::phases::init::objects::ObjectGroup;
use crate::report::text::some_of;

pub async fn examine(context: &Context) -> Result<()> {
    let Ok(cluster) = &context.input.cluster else { return Ok(()) };
    let patches = Record::load(&context.host).map(|it| it.patches).unwrap_or_default();
    let all = Inspection { cluster, config: &context.input.config, patches: &patches, file: None }
        .all()
        .await?;
    for (addon, _) in Addon::WITH_SWITCH {
        built_in(context, cluster, addon, all.iter().find(|it| it.name == addon.name())).await?;
    }
    for status in all.iter().filter(|it| it.listed) {
        let (name, is_custom) = (&status.name, status.kind != AddonKind::BuiltIn);
        let reinstall = match is_custom {
            true => format!(
                "run `kubestrap init phase addon {name} --config FILE` with the file that lists it"
            ),
            false => format!("run `kubestrap upgrade node phase addon {name}`"),
        };
        if is_custom && !status.installed {
            context.fails("Addon", format!("{name} is listed, but not installed"), &reinstall);
        }
        if let Some(names) =
            some_of(status.missing.iter().map(String::as_str)).filter(|_| is_custom)
        {
            context.fails("Addon", format!("addon {name} has lost {names}"), &reinstall);
        }
        for line in status.drift.iter().flatten() {
            context.drifts("Addon", format!("addon {name}: {line}"), &reinstall);
        }
        let problem =
            format!("addon {name} is not ready: {}", status.problem.as_deref().unwrap_or_default());
        match status.health {
            Some(Health::Failing) => context.fails(
                "Addon",
                problem,
                "see that Pod's logs and events, and correct the addon",
            ),
            // The check of the Nodes says why a built-in one waits.
            Some(Health::Starting | Health::NoNode) if is_custom => context.warns(
                "Addon",
                problem,
                "give it time or a node; `kubestrap addon list` shows how it is doing",
            ),
            _ => {}
        }
    }
    Ok(())
}

async fn built_in(
    context: &Context,
    cluster: &Cluster,
    addon: &Addon,
    status: Option<&AddonStatus>,
) -> Result<()> {
    match status.map_or((false, false), |it| (it.listed, it.installed)) {
        (true, false) => context.fails(
            "Addon",
            format!("{addon} is listed, but not installed"),
            format!("run `kubestrap init phase addon {addon}`, or take it off the list with `kubestrap reconfigure --config FILE`"),
        ),
        (false, true) => context.drifts(
            "Addon",
            format!("{addon} is installed but not listed, so upgrades leave it behind"),
            format!("if it is not another tool's, run `kubestrap init phase addon {addon}`"),
        ),
        (true, true) => report_missing(context, cluster, ObjectGroup::Addon(addon)).await?,
        (false, false) if addons::has_workload(cluster, addon).await? => context.warns(
            "Addon",
            format!("{addon} runs without ConfigMap kube-system/{addon}, so its next Pods may not start"),
            format!("if it is not another tool's, run {}", context.phase_command(&format!("addon {addon}"))),
        ),
        (false, false) => {}
    }
    Ok(())
}
