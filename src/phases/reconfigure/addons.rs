//! The `addons` phase: the life cycle of the list, and new settings for the built-in addons that stay.

use anyhow::Result;

use super::{Context, Reconfigure};
use crate::cluster::addon_changes::{Addons, Plan, Scope};
use crate::cluster::addons::{self, StoredList, kube_proxy_settings};
use crate::cluster::stored_config;
use crate::config::{Addon, Kind};
use crate::node::record::ChangeKind;
use crate::report::difference::Difference;

#[derive(Default)]
pub struct Changes {
    list: StoredList,
    plan: Plan,
    new_images: Vec<Addon>,
    pub has_proxy_settings: bool,
}

impl Changes {
    pub fn summary(&self) -> Vec<String> {
        let restart = self
            .has_proxy_settings
            .then(|| "addon kube-proxy: restart it, node by node".to_owned());
        restart.into_iter().chain(self.plan.lines.iter().cloned()).collect()
    }
}

fn life_cycle(context: &Context) -> Addons<'_> {
    let Reconfigure { cluster, kubeconfig, patches, addons, deletes_addon_data, .. } =
        &context.input;
    let (host, config) = (&context.host, context.target());
    Addons {
        host,
        cluster,
        kubeconfig,
        config,
        patches,
        sources: addons,
        scope: Scope::WholeList,
        deletes_data: *deletes_addon_data,
    }
}

pub async fn plan(context: &Context, settings: &[Difference]) -> Result<Changes> {
    let Reconfigure { wanted: Some(wanted), cluster, is_resumed, .. } = &context.input else {
        return Ok(Changes::default());
    };
    let (list, plan) =
        (stored_config::addon_list(cluster).await?, life_cycle(context).plan().await?);
    let mut changes = Changes { list, plan, ..Changes::default() };
    for (addon, _) in Addon::WITH_SWITCH {
        let stays = wanted.cluster.lists(addon) && changes.list.get(addon.name()).is_some();
        if !stays || addons::warn_if_missing(cluster, addon, "kubestrap").await? {
            continue;
        }
        let differs = |field: &str| settings.iter().any(|it| it.path.starts_with(field));
        let is_proxy = *addon == Addon::KubeProxy;
        changes.has_proxy_settings |= is_proxy
            && (differs(Kind::KubeProxy.name())
                || kube_proxy_settings::is_unproven(cluster).await?);
        // An interrupted run has stored the configuration already, so nothing differs any more.
        if *is_resumed || differs("imageRepository") || !is_proxy && differs("dns.") {
            changes.new_images.push(addon.clone());
        }
    }
    Ok(changes)
}

pub async fn apply(context: &Context) -> Result<()> {
    let Reconfigure { cluster, patches, rollout, .. } = &context.input;
    let (target, changes) = (context.target(), &context.plan().await?.addons);
    for addon in &changes.new_images {
        addons::upgrade::on_control_plane(
            cluster,
            addon,
            &changes.list,
            &target.cluster,
            patches,
            &[],
        )
        .await?;
    }
    if changes.has_proxy_settings {
        kube_proxy_settings::apply(cluster, target, target.init.timeouts.upgrade_manifests.into())
            .await?;
        stored_config::record_addon(cluster, (&Addon::KubeProxy).into()).await?;
        context.events.step("kube-proxy takes its new settings, node by node");
    }
    let save = async |name: &str, text: String| {
        rollout.begin_without_steps(ChangeKind::Reconfigure)?.save_addon(&context.host, name, &text)
    };
    life_cycle(context).run(&changes.plan, save).await?;
    for addon in &changes.new_images {
        life_cycle(context).wait(addon.name(), &addons::objects_of(&addon.into(), target)?).await?;
    }
    Ok(())
}
