//! The objects that init and the addons have made.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};

use super::Context;
use crate::cluster::{addons, stored_config};
use crate::config::Addon;
use crate::io::kube::Cluster;
use crate::phases::init::objects::ObjectGroup;
use crate::report::text::some_of;

const AT_ONCE: usize = 16;

pub async fn of_init(context: &Context) -> Result<()> {
    let Ok(cluster) = &context.input.cluster else { return Ok(()) };
    for group in
        [ObjectGroup::ClusterSettings, ObjectGroup::KubeletSettings, ObjectGroup::BootstrapToken]
    {
        report_missing(context, cluster, group).await?;
    }
    if stored_config::has_public_history(cluster).await? {
        let message =
            "every node and holder of a token can read the cluster's earlier configurations";
        context.warns(
            "History",
            message,
            "run `kubestrap reconfigure`, which moves them to a Secret",
        );
    }
    Ok(())
}

async fn report_missing(
    context: &Context,
    cluster: &Cluster,
    group: ObjectGroup<'_>,
) -> Result<()> {
    let step = match group {
        ObjectGroup::KubeletSettings => format!("run {}", context.phase_command(&group.phase())),
        _ => format!("run `kubestrap init phase {}`", group.phase()),
    };
    for missing in group.missing(cluster, &context.input.config).await? {
        match missing.may_be_deleted() {
            true => context.warns(
                "Object",
                format!("{} is missing, so joins need help", missing.id),
                &step,
            ),
            false => context.fails("Object", format!("{} is missing", missing.id), &step),
        }
    }
    Ok(())
}

pub async fn addons(context: &Context) -> Result<()> {
    let Ok(cluster) = &context.input.cluster else { return Ok(()) };
    let list = stored_config::addon_list(cluster).await?;
    for (addon, _) in Addon::WITH_SWITCH {
        match (list.get(addon.name()).is_some(), addons::is_installed(cluster, addon).await?) {
            (true, false) => context.fails(
                "Addon",
                format!("{addon} is listed, but not installed"),
                format!("run `kubestrap init phase addon {addon}`, or take it off the list with `kubestrap reconfigure --config FILE`"),
            ),
            (false, true) => context.drifts("Addon", format!("{addon} is installed but not listed, so upgrades leave it behind"), format!("if it is not another tool's, run `kubestrap init phase addon {addon}`")),
            (true, true) => report_missing(context, cluster, ObjectGroup::Addon(addon)).await?,
            (false, false) if addons::has_workload(cluster, addon).await? => context.warns(
                "Addon",
                format!("{addon} runs without ConfigMap kube-system/{addon}, so its next Pods may not start"),
                format!("if it is not another tool's, run {}", context.phase_command(&format!("addon {addon}"))),
            ),
            (false, false) => {}
        }
    }
    for entry in &list.addons {
        let poll =
            async |id| anyhow::Ok(cluster.get_any(id).await?.is_none().then(|| id.to_string()));
        let missing: Vec<_> =
            futures::stream::iter(&entry.objects).map(poll).buffered(AT_ONCE).try_collect().await?;
        if let Some(names) = some_of(missing.iter().flatten().map(String::as_str)) {
            let step = "run `kubestrap init phase addon manifests --config FILE` with the file that names its manifests";
            context.fails("Addon", format!("addon {} has lost {names}", entry.name), step);
        }
    }
    Ok(())
}
