//! The phases that change objects in the cluster.

use anyhow::Result;

use super::{Context, Upgrade};
use crate::cluster::discovery::cluster_info;
use crate::cluster::versions::Survey;
use crate::cluster::{addons, kubelets, stored_config, tokens};
use crate::config::Addon;
use crate::node;
use crate::workflow::Phase;

pub fn upload_config() -> Phase<Upgrade> {
    let phases = vec![
        Phase::new(
            "kubeadm",
            "Store the ClusterConfiguration, with the new version",
            async |context: &Context| {
                stored_config::record_upgrade(&context.input.cluster, &context.input.target.cluster)
                    .await
            },
        ),
        Phase::new("kubelet", "Store the KubeletConfiguration", async |context: &Context| {
            let cluster = &context.input.cluster;
            kubelets::upload(cluster, &kubelets::download(cluster).await?).await
        }),
    ];
    Phase::group("upload-config", "Store the configuration in the cluster", phases)
}

pub fn bootstrap_token() -> Phase<Upgrade> {
    Phase::new(
        "bootstrap-token",
        "Bring the rules that let nodes join up to date",
        async |context: &Context| {
            let Upgrade { cluster, target, .. } = &context.input;
            tokens::allow_joins(cluster).await?;
            tokens::allow_kubelet_client(cluster, &target.cluster.kubernetes_version).await?;
            cluster_info::allow_reading(cluster).await
        },
    )
}

pub fn addon() -> Phase<Upgrade> {
    let phases = [&Addon::CoreDns, &Addon::KubeProxy].map(|addon| {
        let about = format!("Upgrade {addon}, if it is listed and installed");
        Phase::new(addon.name(), about, async move |context: &Context| {
            upgrade_addon(context, addon).await
        })
    });
    Phase::group(
        "addon",
        "Upgrade the addons, once the last control-plane node has the new version",
        phases.into(),
    )
}

async fn upgrade_addon(context: &Context, addon: &Addon) -> Result<()> {
    let Upgrade { cluster, target, patches, is_control_plane, .. } = &context.input;
    let stored = stored_config::require(cluster).await?;
    if !is_control_plane {
        return match addon {
            Addon::KubeProxy => {
                addons::kube_proxy::check_for_join(cluster, stored.expects(addon)).await
            }
            _ => Ok(()),
        };
    }
    let (list, survey) = (stored.effective_list(cluster).await?, Survey::take(cluster).await?);
    let version = &target.cluster.kubernetes_version;
    let mut behind = survey.control_planes_behind(version, context.node_name());
    if node::version(&context.host)?.is_some_and(|own| own.upstream() < version.upstream()) {
        behind.push(context.node_name().to_owned());
    }
    addons::upgrade::on_control_plane(cluster, addon, &list, &target.cluster, patches, &behind)
        .await
}
