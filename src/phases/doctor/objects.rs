//! The objects that init has made.

use anyhow::Result;

use super::Context;
use crate::cluster::stored_config;
use crate::io::kube::Cluster;
use crate::phases::init::objects::ObjectGroup;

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

pub async fn report_missing(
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
