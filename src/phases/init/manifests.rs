//! The `etcd`, `control-plane` and `wait-control-plane` phases.

use std::path::Path;

use anyhow::Result;

use super::Init;
use crate::components::static_pods::{self, Component};
use crate::etcd::Etcd;
use crate::node;
use crate::node::health::{ComponentWatch, KubeletWatch};
use crate::phases::Setup;
use crate::phases::manifest::Manifest;
use crate::report::error::{Code, Failure};
use crate::workflow::{Context, Phase};

pub fn etcd() -> Phase<Init> {
    let local = manifest("local", Component::Etcd)
        .unless(|context| context.input.config.cluster.etcd.external().map(|_| "etcd is external"));
    Phase::group("etcd", "Write the static Pod manifest of this node's etcd", vec![local])
}

pub fn control_plane() -> Phase<Init> {
    let phases = vec![
        manifest("apiserver", Component::ApiServer),
        manifest("controller-manager", Component::ControllerManager),
        manifest("scheduler", Component::Scheduler),
    ];
    Phase::group("control-plane", "Write the control plane's static Pod manifests", phases)
}

fn manifest(name: &'static str, component: Component) -> Phase<Init> {
    let about = format!("Write the manifest of {component}");
    Phase::new(name, about, async move |context: &Context<Init>| write(context, component).await)
        .unless(move |context| {
            let kept =
                context.keeps_what_exists() && context.host.exists(component.manifest_path());
            kept.then_some("the node is already set up")
        })
}

async fn write(context: &Context<Init>, component: Component) -> Result<()> {
    let Init { config, patches, backup, .. } = &context.input;
    if component == Component::Etcd {
        refuse_to_start_empty(context)?;
    }
    let (host, facts) = (&context.host, context.node_facts());
    let rendered = static_pods::render(component, &config.cluster, &facts, patches)?;
    context.check_alone(|checks| checks.flags(&rendered))?;
    let manifest = match context.input.is_finished() {
        true => {
            Manifest::over_live(host, component, &config.cluster, &facts, rendered, backup).await?
        }
        false => Manifest::new(host, component, rendered),
    };
    context.save_state(|record| manifest.note_in(record))?;
    manifest.write(host)
}

/// An etcd started without its data would give a cluster that is in use an empty store.
fn refuse_to_start_empty(context: &Context<Init>) -> Result<()> {
    let Some(etcd) = context.input.config.cluster.etcd.local() else { return Ok(()) };
    let host = &context.host;
    let live = static_pods::read(&context.host, Component::Etcd).ok().flatten();
    let has_data = |directory: &Path| host.exists(directory.join("member"));
    let had_data = live
        .as_ref()
        .and_then(|live| static_pods::host_path(live, "etcd-data"))
        .is_some_and(has_data);
    let is_in_use = had_data || context.input.is_finished() && node::has_joined(host);
    let rejoins = etcd.extra_args.get("initial-cluster-state") == Some("existing");
    if has_data(&etcd.data_dir) || rejoins || !is_in_use {
        return Ok(());
    }
    let message = format!(
        "{} holds no data, so etcd would start this cluster empty",
        etcd.data_dir.display()
    );
    Err(Failure::new(Code::NodeInUse, message)
        .next_step(
            "check etcd.local.dataDir and restore the data there, or reset the node and start over",
        )
        .into())
}

pub async fn await_health(context: &Context<Init>) -> Result<()> {
    let (host, init) = (&context.host, &context.input.config.init);
    KubeletWatch::new(host).until_healthy(init.timeouts.kubelet_health_check).await?;
    let (socket, admin) = (&init.node_registration.cri_socket, context.admin_kubeconfig()?);
    let watch = ComponentWatch::new(host, socket, &Component::ALL, &admin).await?;
    let limit = init.timeouts.control_plane_component_health_check;
    if context.input.setup == Setup::Unfinished && context.selection.is_whole() {
        // The earlier run may have had another configuration, and its containers still answer.
        watch.until_new_containers_are_healthy(limit).await?;
        if let Some(etcd) = Etcd::on_this_node(host)?
            && etcd.correct_sole_member(&context.host).await?
        {
            context.events.step("gave etcd's member its corrected address");
        }
    } else {
        watch.until_healthy(limit).await?;
    }
    context.events.step("the control plane is healthy");
    Ok(())
}
