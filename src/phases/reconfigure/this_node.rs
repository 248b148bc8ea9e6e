//! The phases that change this node. They are one transaction, from `backup` to `commit`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::{Context, Reconfigure, rules};
use crate::config::Sources;
use crate::error::{Code, Failure};
use crate::host::paths;
use crate::pki::{KeyPool, Pki};
use crate::workflow::{Operation, Record};
use crate::{health, kubelet, stored_config};

pub fn is_uncommitted(context: &Context) -> Result<bool> {
    Ok(Record::load(&context.host)?.rollout.is_some())
}

pub async fn back_up(context: &Context) -> Result<()> {
    let (plan, rollout) = (context.plan().await?, context.rollout());
    let changes_node = !plan.node.summary().is_empty();
    if !changes_node
        && plan.settings.is_empty()
        && plan.addons.summary().is_empty()
        && !is_uncommitted(context)?
    {
        return Ok(());
    }
    context.input.has_begun.set(true);
    if context.input.is_control_plane {
        rollout.take_turn(&context.input.cluster, context.node_name()).await?;
        refuse_if_overtaken(context).await?;
    }
    if changes_node {
        let folder = &context.target().cluster.certificates_dir;
        let mut files: Vec<PathBuf> =
            plan.node.names.iter().map(|it| it.leaf.paths(folder).certificate).collect();
        files.extend(
            (!plan.node.kubelet.differences.is_empty()).then(|| paths::KUBELET_CONFIG.into()),
        );
        rollout.begin(&plan.node.needed(), &files).await?;
    }
    Record::update(&context.host, |record| {
        record.unfinished = record.unfinished.or(Some(Operation::Reconfigure))
    })
}

/// The question, or the turn, may have taken a while.
async fn refuse_if_overtaken(context: &Context) -> Result<()> {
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

pub async fn kubelet(context: &Context) -> Result<()> {
    let (host, change, rollout) =
        (&context.host, &context.plan().await?.node.kubelet, context.rollout());
    change.write(host)?;
    // An interrupted run may have written the file and got no further.
    if change.differences.is_empty() && !rollout.has_changed(paths::KUBELET_CONFIG)? {
        return Ok(());
    }
    kubelet::restart(host).await?;
    if !host.is_dry_run() {
        health::KubeletWatch::new(host).until_proven(rollout.swapper.limit).await?;
    }
    Ok(())
}

pub async fn certificates(context: &Context) -> Result<()> {
    let cluster = &context.target().cluster;
    let keys = KeyPool::new(cluster.key_algorithm());
    let pki = Pki::new(&context.host, cluster, &keys);
    context.plan().await?.node.names.iter().try_for_each(|change| pki.apply(change))
}

pub async fn control_plane(context: &Context) -> Result<()> {
    let (node, rollout) = (&context.plan().await?.node, context.rollout());
    if node.summary().is_empty() {
        return Ok(());
    }
    rollout
        .replace_all(&context.input.cluster, context.node_name(), &node.needed(), async |_| Ok(()))
        .await?;
    if !node.names.is_empty() {
        health::await_served_certificates(&context.host, rollout.swapper.limit).await?;
    }
    Ok(())
}

pub async fn commit(context: &Context) -> Result<()> {
    let configuration = super::store::for_the_record(context)?;
    Record::update(&context.host, |record| {
        record.patches = context.input.patches.clone();
        record.configuration = configuration;
    })?;
    context.rollout().commit(&context.plan().await?.node.manifests)
}
