//! The flags, volumes and variables that a configuration adds to a component.

use super::meaning::Meaning;
use crate::components::static_pods::Component;
use crate::config::{ClusterConfiguration, ControlPlaneComponent, Etcd};

pub fn of(config: &ClusterConfiguration, component: Component) -> ControlPlaneComponent {
    match (component, config.etcd.local()) {
        (Component::Etcd, None) => ControlPlaneComponent::default(),
        (Component::Etcd, Some(local)) => ControlPlaneComponent {
            extra_args: local.extra_args.clone(),
            extra_volumes: Vec::new(),
            extra_envs: local.extra_envs.clone(),
        },
        (Component::ApiServer, _) => config.api_server.component.clone(),
        (Component::ControllerManager, _) => config.controller_manager.clone(),
        (Component::Scheduler, _) => config.scheduler.clone(),
    }
}

fn set(config: &mut ClusterConfiguration, component: Component, extras: ControlPlaneComponent) {
    match (component, &mut config.etcd) {
        (Component::Etcd, Etcd::External(_)) => {}
        (Component::Etcd, Etcd::Local(local)) => {
            (local.extra_args, local.extra_envs) = (extras.extra_args, extras.extra_envs)
        }
        (Component::ApiServer, _) => config.api_server.component = extras,
        (Component::ControllerManager, _) => config.controller_manager = extras,
        (Component::Scheduler, _) => config.scheduler = extras,
    }
}

pub fn without(config: &ClusterConfiguration) -> ClusterConfiguration {
    let mut config = config.clone();
    for component in Component::ALL {
        set(&mut config, component, ControlPlaneComponent::default());
    }
    config
}

/// `config` with only those extras that `live` has from one of the `earlier` configurations.
///
/// Nothing else tells which extras a manifest was made with. Against a base without the others, one
/// that is live is never dropped and one that is stored is never ignored.
pub fn once_configured(
    config: &ClusterConfiguration,
    earlier: &[ClusterConfiguration],
    live: &Meaning,
) -> ClusterConfiguration {
    let (mut base, mut known) = (without(config), ControlPlaneComponent::default());
    for earlier in earlier {
        let ControlPlaneComponent { extra_args, mut extra_volumes, mut extra_envs } =
            of(earlier, live.component);
        let is_live = |name: &str| {
            known.extra_args.get(name).is_none() && live.flag(name) == extra_args.get(name)
        };
        let args: Vec<_> = extra_args.iter().filter(|arg| is_live(&arg.name)).cloned().collect();
        known.extra_args.0.extend(args);
        extra_volumes.retain(|it| {
            live.tree["spec"]["volumes"][&it.name]["hostPath"]["path"] == it.host_path
                && live.container()["volumeMounts"][&it.mount_path]["name"] == it.name
                && known.extra_volumes.iter().all(|other| other.name != it.name)
        });
        known.extra_volumes.extend(extra_volumes);
        extra_envs.retain(|it| {
            live.container()["env"][&it.name] == serde_json::json!(it)
                && !known.extra_envs.contains(it)
        });
        known.extra_envs.extend(extra_envs);
        let runs_on = |external: &crate::config::ExternalEtcd| {
            live.flag("etcd-servers") == Some(&external.endpoints.join(","))
        };
        if earlier.etcd.external().is_some_and(runs_on) {
            base.etcd = earlier.etcd.clone();
        }
    }
    set(&mut base, live.component, known);
    base
}
