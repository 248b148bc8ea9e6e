//! Pods, as the runtime sees them.

use std::time::Duration;

use anyhow::Result;

use super::ContainerState;
use super::messages::{ById, List, ListedSandbox, NODE_NAMESPACE, One, SandboxStatus};
use super::{QUICK, Runtime, unless_gone};
use crate::io::wait::{PollResult, Wait};

/// Stopping a Pod runs its CNI plugins, which may themselves wait on the network.
const LONGEST_TEARDOWN: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Sandbox {
    id: String,
    /// `namespace/name`.
    pub pod: String,
    pub host_network: bool,
}

impl Runtime<'_> {
    pub async fn sandboxes(&self) -> Result<Vec<Sandbox>> {
        let mut sandboxes = Vec::new();
        for listed in self.list_sandboxes().await?.items {
            let request = ById { id: listed.id.clone() };
            // One whose status cannot be read is still listed, so that it can be removed.
            let answer: Option<One<SandboxStatus>> =
                self.call("RuntimeService/PodSandboxStatus", request, QUICK).await.ok();
            let options = answer.and_then(|answer| answer.item?.linux?.item?.options);
            let metadata = listed.metadata.unwrap_or_default();
            sandboxes.push(Sandbox {
                id: listed.id,
                pod: format!("{}/{}", metadata.namespace, metadata.name),
                host_network: options.is_some_and(|options| options.network == NODE_NAMESPACE),
            });
        }
        Ok(sandboxes)
    }

    pub(super) async fn list_sandboxes(&self) -> Result<List<ListedSandbox>> {
        self.call("RuntimeService/ListPodSandbox", (), QUICK).await
    }

    /// Kills the Pod's containers, takes its network down and removes it.
    pub async fn remove_sandbox(&self, sandbox: &Sandbox) -> Result<()> {
        if self.host.only_reports(format_args!("remove Pod {}", sandbox.pod)) {
            return Ok(());
        }
        let attempt = async || {
            for method in ["RuntimeService/StopPodSandbox", "RuntimeService/RemovePodSandbox"] {
                let request = ById { id: sandbox.id.clone() };
                match unless_gone::<()>(self.call(method, request, LONGEST_TEARDOWN).await) {
                    Err(error) if is_in_transition(&error) => {
                        return Ok(PollResult::pending(error.root_cause()));
                    }
                    answer => answer?,
                };
            }
            Ok(PollResult::Ready(()))
        };
        let what = format!("the removal of {}", sandbox.pod);
        Wait::new(self.host.events(), what, 2 * LONGEST_TEARDOWN).until(attempt).await
    }

    /// Removes the component's containers that are made and do not run yet, since they still may.
    pub async fn remove_unstarted(&self, component: &str) -> Result<()> {
        let attempt = async || {
            let mut containers = self.static_pod_containers(component).await?;
            containers.retain(|container| container.state == ContainerState::Created);
            for container in containers {
                if self.host.only_reports(format_args!("remove container {:.12}", container.id)) {
                    continue;
                }
                let request = ById { id: container.id };
                match unless_gone::<()>(
                    self.call("RuntimeService/RemoveContainer", request, LONGEST_TEARDOWN).await,
                ) {
                    Err(error) if is_in_transition(&error) => {
                        return Ok(PollResult::pending(error.root_cause()));
                    }
                    answer => answer?,
                };
            }
            Ok(PollResult::Ready(()))
        };
        let what = format!("the start of {component} to end");
        Wait::new(self.host.events(), what, LONGEST_TEARDOWN).until(attempt).await
    }
}

/// A start or a removal goes on for a moment after whoever asked for it has been stopped.
fn is_in_transition(error: &anyhow::Error) -> bool {
    let message = error.root_cause().to_string();
    ["in starting state", "in removing state"].iter().any(|state| message.contains(state))
}
