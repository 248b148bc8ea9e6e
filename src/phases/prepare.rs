//! `node prepare`: makes a host ready to be a node, or gives a node another kubelet.

use std::time::Duration;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::cluster::live_config::LiveConfig;
use crate::components::kubelet;
use crate::components::static_pods::Component;
use crate::config::{Addon, InitConfig, Inventory};
use crate::etcd::{Etcd, Request};
use crate::io::host::cri::CgroupDriver;
use crate::node::health::{ComponentWatch, KubeletWatch};
use crate::node::preflight::Checks;
use crate::node::prepare::kubelet::Kubelet;
use crate::node::prepare::{containerd, kernel, packages};
use crate::node::{self, virtual_ip};
use crate::report::error::{Code, Failure};
use crate::report::result::CommandResult;
use crate::workflow::{CommandInput, Phase, Workflow};

pub struct Prepare {
    pub config: InitConfig,
    /// Only its downloads and `installPackages` are used.
    pub inventory: Inventory,
    pub is_control_plane: bool,
    pub is_offline: bool,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PrepareResult {
    /// The installed kubelet's, once the phase `kubelet` has run.
    kubelet_version: Option<String>,
    /// The packages that this run has installed.
    packages: Vec<&'static str>,
}

impl CommandResult for PrepareResult {
    fn text(&self) -> Option<String> {
        Some(format!("This host is ready for Kubernetes {}.", self.kubelet_version.as_ref()?))
    }
}

impl CommandInput for Prepare {
    type Result = PrepareResult;
}

type Context = crate::workflow::Context<Prepare>;

pub fn workflow() -> Workflow<Prepare> {
    Workflow::new(vec![
        Phase::new("preflight", "Check that the packages and the kubelet can be had", preflight),
        Phase::new("download", "Download the kubelet, and verify its checksum", download),
        Phase::new(
            "packages",
            "Install the distribution's packages that are missing",
            install_packages,
        ),
        Phase::new(
            "kernel",
            "Load modules, turn forwarding on and swap off, lastingly",
            prepare_kernel,
        ),
        Phase::new(
            "containerd",
            "Set containerd's cgroup driver and sandbox image",
            prepare_containerd,
        ),
        Phase::new(
            "kubelet",
            "Install the kubelet and its unit; on a node, restart it",
            install_kubelet,
        ),
    ])
}

impl Context {
    fn kubelet(&self) -> Kubelet<'_> {
        let Prepare { config, inventory, is_offline, .. } = &self.input;
        Kubelet {
            host: &self.host,
            version: &config.cluster.kubernetes_version,
            downloads: Some(&*inventory.kubernetes_downloads).filter(|_| !is_offline),
        }
    }

    /// A node in use goes by its own, whatever the file says.
    fn kubelet_settings(&self) -> Result<Map<String, Value>> {
        match node::is_in_use(&self.host) {
            true => kubelet::live_document(&self.host),
            false => Ok(kubelet::cluster_configuration(&self.input.config)),
        }
    }

    fn cgroup_driver(&self) -> Result<CgroupDriver> {
        let is_cgroupfs = self.kubelet_settings()?.get("cgroupDriver") == Some(&"cgroupfs".into());
        Ok(if is_cgroupfs { CgroupDriver::Cgroupfs } else { CgroupDriver::Systemd })
    }

    fn missing_packages(&self) -> Vec<&'static str> {
        let holds_address =
            self.input.is_control_plane && self.input.config.cluster.lists(&Addon::VirtualIp);
        packages::missing(&self.host, holds_address)
    }
}

async fn preflight(context: &Context) -> Result<()> {
    let (host, Prepare { config, inventory, .. }) = (&context.host, &context.input);
    let registration = &config.init.node_registration;
    let mut checks = Checks::new(host, &registration.ignore_preflight_errors);
    checks.upgrading(registration, &config.cluster, &context.kubelet_settings()?, false).await;
    checks.finish()?;
    if host.service_state(kubelet::UNIT).await?.is_none() && !host.is_dry_run() {
        bail!(
            Failure::new(Code::Preflight, "this host does not run systemd")
                .next_step("prepare it by hand")
        );
    }
    packages::installer(host, &context.missing_packages(), inventory.install_packages)?;
    containerd::check(host, &registration.cri_socket, context.cgroup_driver()?).await?;
    // Alone, this phase may be asking about the kubelet that comes after an upgrade.
    if context.selection.runs("kubelet") {
        refuse_newer_than_cluster(context).await?;
    }
    context.kubelet().check().await
}

async fn download(context: &Context) -> Result<()> {
    context.kubelet().download().await
}

async fn install_packages(context: &Context) -> Result<()> {
    let (host, missing) = (&context.host, context.missing_packages());
    if let Some(manager) =
        packages::installer(host, &missing, context.input.inventory.install_packages)?
    {
        host.install_packages(manager, &missing).await?;
        context.events.done(format!("installed {}", missing.join(", ")));
        context.note_done(|result| result.packages = missing);
    }
    Ok(())
}

async fn prepare_kernel(context: &Context) -> Result<()> {
    let has_ipv6 = context.input.config.cluster.networking.ranges().any(|it| it.addr().is_ipv6());
    let mut flags = context.host.kubelet_unit_flags().await;
    flags.extend(context.input.config.init.node_registration.kubelet_extra_args.0.clone());
    flags.extend(kubelet::stored_node(&context.host)?.extra_args.0);
    let allows_swap = context.kubelet_settings()?.get("failSwapOn") == Some(&false.into())
        || flags.iter().any(|it| it.name == "fail-swap-on" && it.value == "false");
    kernel::prepare(&context.host, has_ipv6, !allows_swap).await
}

async fn prepare_containerd(context: &Context) -> Result<()> {
    let (host, config) = (&context.host, &context.input.config);
    let pause = config.cluster.pause_image();
    let wanted = containerd::Wanted {
        cgroup_driver: context.cgroup_driver()?,
        sandbox_image: (!node::is_in_use(host)).then_some(&pause),
    };
    containerd::prepare(host, &config.init.node_registration.cri_socket, &wanted).await
}

async fn install_kubelet(context: &Context) -> Result<()> {
    let (host, kubelet) = (&context.host, context.kubelet());
    if !context.selection.runs("preflight") {
        refuse_newer_than_cluster(context).await?;
    }
    if !kubelet.is_installed().await {
        require_quorum_without_this_node(context).await?;
    }
    if kubelet.install().await? && node::is_in_use(host) {
        restart(context).await?;
    }
    context.note_done(|result| result.kubelet_version = Some(kubelet.version.to_string()));
    Ok(())
}

async fn refuse_newer_than_cluster(context: &Context) -> Result<()> {
    if !node::is_in_use(&context.host) || context.kubelet().is_installed().await {
        return Ok(());
    }
    let wanted = &context.input.config.cluster.kubernetes_version;
    let stored =
        LiveConfig::ask_briefly(&context.host).await.map(|it| it.config.cluster.kubernetes_version);
    let running = node::version(&context.host)?.or(stored.ok());
    let Some(running) = running.filter(|it| it.minor() < wanted.minor()) else { return Ok(()) };
    let message = format!("kubelet {wanted} would be newer than the control plane, {running}");
    bail!(
        Failure::new(Code::Preflight, message)
            .next_step("upgrade that first; `kubestrap upgrade plan` shows how")
    )
}

/// A kubelet of another version may start every static Pod anew.
async fn require_quorum_without_this_node(context: &Context) -> Result<()> {
    let Some(etcd) = Etcd::on_this_node(&context.host)? else { return Ok(()) };
    let membership = etcd.observe_until_it_may_stop(&context.events).await?;
    Ok(membership.may(Request::Stop).require("bring etcd's other members back, or remove them")?)
}

async fn restart(context: &Context) -> Result<()> {
    let (host, timeouts) = (&context.host, &context.input.config.init.timeouts);
    virtual_ip::hand_over(host).await;
    kubelet::restart(host).await?;
    if host.is_dry_run() {
        return Ok(());
    }
    KubeletWatch::new(host).until_proven(Duration::from(timeouts.kubelet_health_check)).await?;
    if !node::is_control_plane(host) {
        return Ok(());
    }
    let (socket, admin) = (node::cri_socket(host)?, node::admin_kubeconfig(host)?);
    let watch = ComponentWatch::new(host, &socket, &Component::ALL, &admin).await?;
    watch.until_healthy(timeouts.control_plane_component_health_check).await
}
