//! The versions and the health of the runtime, the kubelet and the static Pods.

use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use tokio::time::error::Elapsed;

use super::result::Program;
use super::within;
use crate::components::kubelet;
use crate::components::static_pods::{self, Component};
use crate::config::Role;
use crate::io::host::Host;
use crate::node;
use crate::node::health::{ComponentWatch, KubeletWatch};
use crate::report::error::Report;

pub async fn runtime(host: &Host, timeout: Duration) -> Program {
    let ask = async { host.runtime(&node::cri_socket(host)?).await?.status().await };
    let status = match within(timeout, ask).await {
        Ok(status) => status,
        Err(error) => return program("container runtime", None, Err(error)),
    };
    let (name, version) = status.name.split_once(' ').unwrap_or((&status.name, ""));
    let problem = status.not_ready.map(|why| format!("{name} is not ready: {why}"));
    program(name, Some(version.to_owned()), Ok(problem))
}

pub async fn kubelet(host: &Host, is_node: bool, timeout: Duration) -> Program {
    let version =
        async { within(timeout, host.kubelet_version()).await.ok()?.map(|it| it.to_string()) };
    if !is_node {
        return Program {
            name: kubelet::UNIT.to_owned(),
            version: version.await,
            ..Program::default()
        };
    }
    let watch = KubeletWatch::new(host);
    let (version, problem) = tokio::join!(version, within(timeout, watch.fault()));
    program(kubelet::UNIT, version, problem)
}

pub async fn components(host: &Host, timeout: Duration) -> Vec<Program> {
    let observe = async |component: Component| {
        let manifest = static_pods::read(host, component).ok().flatten().unwrap_or_default();
        let version = static_pods::image_version(&manifest).map(|it| it.upstream().to_string());
        program(component.name(), version, within(timeout, problem_of(host, component)).await)
    };
    let api_server = static_pods::read(host, Component::ApiServer).ok().flatten();
    let is_expected = |component: &Component| match component {
        _ if host.exists(component.manifest_path()) => true,
        Component::Etcd => api_server.as_ref().is_some_and(static_pods::uses_local_etcd),
        _ => super::role(host) == Some(Role::ControlPlane),
    };
    join_all(Component::ALL.into_iter().filter(is_expected).map(observe)).await
}

async fn problem_of(host: &Host, component: Component) -> Result<Option<String>> {
    if !host.exists(component.manifest_path()) {
        return Ok(Some(format!("{} is missing", component.manifest_path().display())));
    }
    let (socket, admin) = (node::cri_socket(host)?, node::admin_kubeconfig(host)?);
    let faults = ComponentWatch::new(host, &socket, &[component], &admin).await?.faults().await;
    let own = faults.into_iter().find(|(faulty, _)| *faulty == component);
    Ok(own.map(|(_, fault)| format!("{component} {fault}")))
}

/// Not being able to ask is a problem too. A program that is only slow may be healthy.
fn program(name: &str, version: Option<String>, answer: Result<Option<String>>) -> Program {
    let (healthy, problem) = match answer {
        Ok(problem) => (Some(problem.is_none()), problem),
        Err(error) if error.is::<Elapsed>() => (None, Some(format!("{name}: {error}"))),
        Err(error) => (Some(false), Some(format!("{name}: {}", Report::from(&error).message))),
    };
    Program { name: name.to_owned(), version, healthy, problem }
}
