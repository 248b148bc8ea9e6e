//! Replacing one running component with another manifest.
//!
//! The kubelet starts no static Pod while its predecessor is stopping, and looks again only ten
//! seconds later, unless the manifest changes. So the manifest is written twice: first with a mark,
//! then, once the predecessor is gone, as it should be. At no moment is there no manifest, and a run
//! killed in between leaves one that works.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::join_all;

use crate::components::kubelet;
use crate::components::static_pods::{self, Component};
use crate::config::yaml::{self, Limits};
use crate::config::{CriSocket, Duration as GoDuration};
use crate::io::host::cri::{Container, ContainerState, Runtime};
use crate::io::host::{FileMode, Host};
use crate::io::kube::Kubeconfig;
use crate::io::wait::{PollResult, Wait};
use crate::node;
use crate::node::health::{ComponentWatch, KubeletWatch};

/// Time for requests in flight. Open watches never end, and would use up the whole 30 s.
const API_SERVER_GRACE: Duration = Duration::from_secs(3);
/// The kubelet gives no sign of having let go of a Pod. It notices the end within a second, needs a
/// moment for the volumes, and by then has removed the cgroup. Going on too early costs only time.
const POD_CLEANUP: Duration = Duration::from_millis(1600);
/// By then the kubelet has read a manifest and made its call.
const KUBELET_REPORTS: Duration = Duration::from_millis(300);
/// What the kubelet would give it.
const ETCD_GRACE: Duration = Duration::from_secs(30);
/// Longer than the pause after which the kubelet looks at a waiting Pod again.
const KUBELET_IS_STUCK: Duration = Duration::from_secs(25);
/// containerd fails to stop a container that is just ending by itself, until it has seen that end.
const RUNTIME_SETTLES: Duration = Duration::from_secs(30);
const CGROUP_REMOVAL: Duration = Duration::from_secs(5);

pub struct StaticPodReplacer<'a> {
    pub host: &'a Host,
    pub socket: CriSocket,
    /// Opens the API server's health endpoint.
    pub admin: Kubeconfig,
    /// For each component.
    pub limit: Duration,
    /// With etcd full, an API server that is stopped may not start again.
    pub spares_api_server: bool,
}

/// Ends these components' Pods, clients first, for a caller that has stopped the kubelet.
pub async fn stop_pods(
    host: &Host,
    socket: &CriSocket,
    node: &str,
    components: &[Component],
) -> Result<()> {
    for &component in components.iter().rev() {
        let grace = if component == Component::Etcd { ETCD_GRACE } else { API_SERVER_GRACE };
        let pod = format!("kube-system/{component}-{node}");
        let stop = async |runtime: Runtime<'_>| {
            runtime.stop_component(component.name(), grace).await?;
            // With its Pod go its past crashes, which would otherwise be taken for new ones.
            for sandbox in
                runtime.sandboxes().await?.iter().filter(|it| it.pod == pod && !host.is_dry_run())
            {
                runtime.remove_sandbox(sandbox).await?;
            }
            Ok(())
        };
        ask_runtime(host, socket, grace + RUNTIME_SETTLES, stop).await?;
    }
    Ok(())
}

pub async fn await_runtime(host: &Host, socket: &CriSocket, limit: Duration) -> Result<()> {
    ask_runtime(host, socket, limit, async |runtime| runtime.status().await.map(drop)).await
}

/// A runtime that is slow or restarting is no reason to roll back.
async fn ask_runtime<T>(
    host: &Host,
    socket: &CriSocket,
    limit: Duration,
    ask: impl AsyncFn(Runtime<'_>) -> Result<T>,
) -> Result<T> {
    let poll = async || {
        let answer = async { ask(host.runtime(socket).await?).await };
        Ok(PollResult::retry_on_error(answer.await))
    };
    Wait::new(host.events(), "the container runtime", limit).until(poll).await
}

impl StaticPodReplacer<'_> {
    /// Gives each component its manifest, and ends the container of its former one.
    pub async fn install(&self, manifests: Vec<(Component, Vec<u8>)>) -> Result<()> {
        let mut changed = Vec::new();
        for (component, text) in manifests {
            let live = self.host.read(component.manifest_path())?;
            if self.host.is_dry_run() || live.as_ref() == Some(&text) {
                self.write(component, &text)?;
            } else {
                changed.push((component, text));
            }
        }
        // Such a kubelet would never let go of the old Pod, and with the API server gone it never syncs.
        if !changed.is_empty() && kubelet::awaits_first_sync(self.host).await {
            let components: Vec<_> = changed.iter().map(|(component, _)| *component).collect();
            let write = || changed.iter().try_for_each(|(it, text)| self.write(*it, text));
            self.restart_kubelet_without(&components, write).await?;
            return KubeletWatch::new(self.host).until_proven(self.limit).await;
        }
        self.hand_over_before_stopping(changed.iter().map(|(component, _)| component)).await;
        let swaps = changed.iter().map(|(component, text)| self.swap(*component, text));
        join_all(swaps).await.into_iter().collect()
    }

    async fn hand_over_before_stopping(&self, components: impl IntoIterator<Item = &Component>) {
        if components.into_iter().any(|it| matches!(it, Component::Etcd | Component::ApiServer)) {
            node::virtual_ip::hand_over(self.host).await;
        }
    }

    fn write(&self, component: Component, text: &[u8]) -> Result<()> {
        self.host.write(component.manifest_path(), text, FileMode::Private).map(drop)
    }

    async fn swap(&self, component: Component, text: &[u8]) -> Result<()> {
        let replaced = self.stop_and_write(component, text).await;
        self.write(component, text)?;
        replaced?;
        // Without its etcd, the API server lets the kubelet's report of the new Pod hang for half a
        // minute, and the kubelet starts nothing before that ends. It does restart the API server.
        if component == Component::Etcd && !self.spares_api_server {
            tokio::time::sleep(KUBELET_REPORTS).await;
            self.stop_api_server(self.drain_time()).await;
        }
        Ok(())
    }

    /// A new kubelet starts these from their manifests, with no pause between crashes left to wait out.
    pub async fn restart_kubelet_without(
        &self,
        components: &[Component],
        meanwhile: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let node = node::own_name(self.host)?;
        self.hand_over_before_stopping(components).await;
        self.host.stop_service(kubelet::UNIT).await?;
        let stopped = stop_pods(self.host, &self.socket, &node, components).await;
        let done = stopped.and_then(|()| meanwhile());
        kubelet::restart(self.host).await?;
        done
    }

    /// Waits until the component is healthy, and runs from the manifest that it has now.
    pub async fn await_new_container(&self, component: Component) -> Result<()> {
        let written = self.host.modified(component.manifest_path())?;
        let (mut watch, started) = (self.watch(&[component]).await?, Instant::now());
        let poll = async || {
            let is_stuck = started.elapsed() >= KUBELET_IS_STUCK
                && self.containers(component).await?.iter().all(|it| it.created < written);
            Ok(match watch.poll_new_container().await? {
                PollResult::Ready(()) => PollResult::Ready(true),
                PollResult::Pending(_) if is_stuck => PollResult::Ready(false),
                PollResult::Pending(seen) => PollResult::Pending(seen),
            })
        };
        let wait = || Wait::new(self.host.events(), component, self.limit);
        if wait().until(poll).await? {
            return Ok(());
        }
        let message = format!("the kubelet has not started {component}, so it is restarted");
        self.host.events().step(message);
        self.restart_kubelet_without(&[component], || Ok(())).await?;
        wait().until(async || watch.poll_new_container().await).await
    }

    pub async fn await_health_of(&self, components: &[Component]) -> Result<()> {
        if self.host.is_dry_run() || components.is_empty() {
            return Ok(());
        }
        self.watch(components).await?.until_healthy(self.limit).await
    }

    async fn watch(&self, components: &[Component]) -> Result<ComponentWatch<'_>> {
        ask_runtime(self.host, &self.socket, self.limit, async |_| Ok(())).await?;
        ComponentWatch::new(self.host, &self.socket, components, &self.admin).await
    }

    async fn containers(&self, component: Component) -> Result<Vec<Container>> {
        let list =
            async |runtime: Runtime<'_>| runtime.static_pod_containers(component.name()).await;
        ask_runtime(self.host, &self.socket, self.limit, list).await
    }

    /// Only hurries what the kubelet does anyway.
    async fn stop_api_server(&self, grace: Duration) {
        let stop = async {
            let runtime = self.host.runtime(&self.socket).await?;
            runtime.stop_component(Component::ApiServer.name(), grace).await
        };
        stop.await.unwrap_or_else(|error| self.host.events().detail(format!("{error:#}")));
    }

    async fn stop_and_write(&self, component: Component, text: &[u8]) -> Result<()> {
        let containers = async || self.containers(component).await;
        let (known, grace) = (containers().await?, API_SERVER_GRACE + self.drain_time());
        // A static Pod's UID is the hash of its manifest.
        let pods: Vec<_> = known
            .iter()
            .filter_map(|container| container.pod_annotations.get("kubernetes.io/config.hash"))
            .collect();

        let marked = yaml::documents(component.name(), text, Limits::CONFIGURATION)?.pop();
        let mut marked = marked
            .filter(|manifest| manifest["metadata"].is_object())
            .context("the manifest is no Pod")?;
        static_pods::mark_for_restart(&mut marked);
        static_pods::write(self.host, component, &marked)?;

        // The others stop by themselves, and etcd must never be cut short.
        if component == Component::ApiServer {
            self.stop_api_server(grace).await;
        }
        let is_old = |now: &Container| {
            now.state == ContainerState::Running && known.iter().any(|before| before.id == now.id)
        };
        let poll = async || {
            let lingers = containers().await?.iter().any(is_old);
            Ok(PollResult::<()>::ready_if(!lingers, "its container still runs"))
        };
        Wait::new(self.host.events(), format!("{component} to stop"), self.limit)
            .next_step("see `journalctl -u kubelet`")
            .until(poll)
            .await?;
        tokio::time::sleep(POD_CLEANUP).await;
        let poll = async || {
            let lingers = pods.iter().any(|uid| self.host.has_pod_cgroup(uid));
            Ok(PollResult::<()>::ready_if(!lingers, "its cgroup is still there"))
        };
        let what = format!("the kubelet to let go of the old {component}");
        if let Err(error) = Wait::new(self.host.events(), what, CGROUP_REMOVAL).until(poll).await {
            self.host.events().detail(error);
        }
        Ok(())
    }

    /// An operator who gave a load balancer time to drain the API server keeps that time.
    fn drain_time(&self) -> Duration {
        let live =
            static_pods::read(self.host, Component::ApiServer).ok().flatten().unwrap_or_default();
        let asked = |name| {
            static_pods::flag_value(&live, name)?.parse::<GoDuration>().ok().map(GoDuration::to_std)
        };
        let flags = ["shutdown-delay-duration", "shutdown-watch-termination-grace-period"];
        flags.into_iter().filter_map(asked).sum()
    }
}
