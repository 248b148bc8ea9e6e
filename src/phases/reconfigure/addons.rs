//! The `addons` phase. Installing comes first, so that a replacement is there before the old one goes.

use anyhow::{Result, bail};

use super::{Context, Reconfigure};
use crate::cluster::addons::{
    self, Removal, StoredAddon, StoredList, kube_proxy_settings, manifests,
};
use crate::cluster::stored_config;
use crate::config::{Addon, Kind, yaml};
use crate::io::host::FileMode;
use crate::io::kube::ObjectId;
use crate::node::record::ChangeKind;
use crate::report::difference::Difference;
use crate::report::error::{Code, Failure};

const RULES_LEFT: &str = "kube-proxy's rules stay on each node until its next reboot. To clear them now, \
    once something else implements Services, run on each node:\n  \
    iptables-save | grep -v KUBE- | iptables-restore; ip6tables-save | grep -v KUBE- | ip6tables-restore\n\
    or, in nftables mode:\n  \
    nft delete table ip kube-proxy; nft delete table ip6 kube-proxy\n\
    and in IPVS mode also:\n  \
    ipvsadm --clear; ip link delete kube-ipvs0";

#[derive(Default)]
pub struct Changes {
    list: StoredList,
    installs: Vec<Addon>,
    new_images: Vec<Addon>,
    pub has_proxy_settings: bool,
    removals: Vec<Removal>,
}

impl Changes {
    pub fn summary(&self) -> Vec<String> {
        let verb = |addon: &Addon| {
            if self.list.get(addon.name()).is_some() {
                "apply its changed manifests"
            } else {
                "install"
            }
        };
        let mut lines: Vec<_> =
            self.installs.iter().map(|addon| format!("addon {addon}: {}", verb(addon))).collect();
        if self.has_proxy_settings {
            lines.push("addon kube-proxy: restart it, node by node".to_owned());
        }
        let names = |ids: Vec<&ObjectId>| {
            ids.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
        };
        for Removal { entry, to_delete, kept } in &self.removals {
            let objects = names(to_delete.iter().map(|(id, _)| id).collect());
            lines.push(format!(
                "addon {}: remove {}",
                entry.name,
                if to_delete.is_empty() { "it from the list" } else { &objects }
            ));
            if !kept.is_empty() {
                lines.push(format!("addon {}: keep {}", entry.name, names(kept.iter().collect())));
            }
        }
        lines
    }
}

pub async fn plan(context: &Context, settings: &[Difference]) -> Result<Changes> {
    let Reconfigure { wanted: Some(wanted), stored, cluster, manifests, .. } = &context.input
    else {
        return Ok(Changes::default());
    };
    let list = stored_config::addon_list(cluster).await?;
    if wanted.cluster.lists(&Addon::VirtualIp) != stored.cluster.lists(&Addon::VirtualIp) {
        let message = "the addon virtual-ip holds the way into the cluster, so it is not added or removed here";
        bail!(Failure::new(Code::Preflight, message).next_step("keep it as `kubestrap config view` has it; docs/high-availability.md says how to change that"));
    }
    let is_resumed = context.input.is_resumed;
    let (mut changes, mut in_use) = (Changes::default(), Vec::new());
    for addon in wanted.cluster.addons.iter().flatten() {
        let (entry, files) =
            (list.get(addon.name()), manifests.iter().find(|it| it.name() == addon.name()));
        in_use.extend(addons::objects_of(entry.unwrap_or(&addon.into()), wanted)?);
        in_use.extend(files.iter().flat_map(|it| it.objects()).flat_map(ObjectId::of));
        match (addon, entry, files) {
            (Addon::Manifests { .. }, None, None) => {
                bail!(Failure::new(
                    Code::InvalidConfiguration,
                    format!("addon {addon} is not installed, and lists no manifests")
                ))
            }
            (_, None, _) => changes.installs.push(addon.clone()),
            (_, Some(entry), Some(files)) if entry.digest != Some(files.digest()) => {
                changes.installs.push(addon.clone())
            }
            (Addon::VirtualIp | Addon::Manifests { .. }, ..) => {}
            _ if addons::warn_if_missing(cluster, addon, "kubestrap").await? => {}
            _ => {
                let differs = |field: &str| settings.iter().any(|it| it.path.starts_with(field));
                let is_proxy = *addon == Addon::KubeProxy;
                changes.has_proxy_settings |= is_proxy
                    && (differs(Kind::KubeProxy.name())
                        || kube_proxy_settings::is_unproven(cluster).await?);
                // An interrupted run has stored the configuration already, so nothing differs any more.
                if is_resumed || differs("imageRepository") || !is_proxy && differs("dns.") {
                    changes.new_images.push(addon.clone());
                }
            }
        }
    }
    let is_wanted = |entry: &&StoredAddon| {
        wanted.cluster.addons.iter().flatten().any(|it| it.name() == entry.name)
    };
    for entry in list.addons.iter().filter(|entry| !is_wanted(entry)) {
        changes.removals.push(Removal::plan(cluster, entry, stored, &in_use).await?);
    }
    Ok(Changes { list, ..changes })
}

pub async fn apply(context: &Context) -> Result<()> {
    let Reconfigure { cluster, patches, manifests: files, .. } = &context.input;
    let target = context.target();
    let changes = &context.plan().await?.addons;
    for addon in &changes.installs {
        let entry = match files.iter().find(|it| it.name() == addon.name()) {
            Some(files) => manifests::install(cluster, files).await?,
            None => addons::install_built_in(cluster, addon, target, patches).await?,
        };
        stored_config::record_addon(cluster, entry).await?;
        context.events.step(format!("{addon} is installed"));
    }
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
    for removal in &changes.removals {
        remove(context, removal).await?;
    }
    Ok(())
}

async fn remove(context: &Context, removal: &Removal) -> Result<()> {
    let host = &context.host;
    let Reconfigure { cluster, rollout, .. } = &context.input;
    let name = &removal.entry.name;
    let backup = rollout.begin_without_steps(ChangeKind::Reconfigure)?;
    // They may hold what someone has edited, such as a Corefile.
    let copy = backup.directory().join(format!("addon-{name}.yaml"));
    if !host.exists(&copy) {
        let documents = removal.to_delete.iter().rev().map(|(_, live)| yaml::to_string(live));
        let text = documents.collect::<Result<Vec<_>, _>>()?.join("---\n");
        backup.make(host, || host.write(&copy, text, FileMode::Private).map(drop))?;
    }
    stored_config::drop_addon(cluster, name, removal.apply(cluster)).await?;
    context.events.done(format!("{name} is removed; its objects are saved in {}", copy.display()));
    if removal.entry.built_in() == Some(Addon::KubeProxy) {
        context.events.note(RULES_LEFT);
    }
    Ok(())
}
