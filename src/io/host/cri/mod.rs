//! The container runtime, over CRI v1.

mod containers;
mod content;
mod images;
mod import;
mod job;
mod messages;
mod pull_fault;
mod sandboxes;
mod socket;
mod status;

use std::time::Duration;

use anyhow::{Context, Result};
use prost::Message;
use tonic::Request;
use tonic::metadata::MetadataValue;
use tonic::transport::{Channel, Endpoint};

pub use containers::{Container, ContainerState};
pub use content::Content;
pub use import::Images;
pub use job::{Job, JobEnd};
pub use pull_fault::PullFault;
pub use sandboxes::Sandbox;
pub use status::{CgroupDriver, RuntimeStatus};

use super::Host;
use crate::config::CriSocket;
use crate::io::grpc::{self, Refusal, answered};
use crate::io::wait::{PollResult, Wait};
use crate::report::error::{Code, Failure};

/// For calls that only read the runtime's memory.
const QUICK: Duration = Duration::from_secs(10);
const LONGEST_START: Duration = Duration::from_secs(60);

pub struct Runtime<'a> {
    host: &'a Host,
    socket: CriSocket,
    channel: Channel,
    /// Such as `containerd 1.7.24`.
    name: String,
}

impl Host {
    /// Connects, and makes sure that what answers speaks CRI v1.
    pub async fn runtime(&self, socket: &CriSocket) -> Result<Runtime<'_>> {
        socket::probe(socket).await?;
        let channel = Endpoint::from_shared(socket.to_string())?.connect_lazy();
        let mut runtime =
            Runtime { host: self, socket: socket.clone(), channel, name: String::new() };
        let poll = async || match runtime.call("RuntimeService/Version", (), QUICK).await {
            Err(error) if answered(&error, tonic::Code::Unimplemented) => {
                Err(without_cri(socket).into())
            }
            // containerd listens before it has read its state, as after a reboot.
            Err(error) if format!("{error:#}").contains("not initialized yet") => {
                Ok(PollResult::pending("it is still starting"))
            }
            answer => answer.map(PollResult::Ready),
        };
        let version: messages::VersionResponse =
            Wait::new(&self.events, "the container runtime", LONGEST_START).until(poll).await?;
        runtime.name = format!("{} {}", version.runtime_name, version.runtime_version);
        Ok(runtime)
    }
}

fn without_cri(socket: &CriSocket) -> Failure {
    let message = format!(
        "the runtime at {socket} does not serve CRI v1: its CRI plugin is disabled or failed to load"
    );
    Failure::new(Code::Failed, message).next_step(
        "take \"cri\" out of disabled_plugins in /etc/containerd/config.toml, \
         then run `systemctl restart containerd`",
    )
}

impl Runtime<'_> {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_containerd(&self) -> bool {
        status::is_containerd(&self.name)
    }

    async fn call<Answer: Message + Default + 'static>(
        &self,
        method: &str,
        message: impl Message + 'static,
        limit: Duration,
    ) -> Result<Answer> {
        let answer = self.call_path(format!("/runtime.v1.{method}"), message, limit).await;
        let verb = method.rsplit('/').next().unwrap_or(method);
        answer.with_context(|| format!("{verb} on the container runtime at {}", self.socket))
    }

    async fn call_path<Answer: Message + Default + 'static>(
        &self,
        path: String,
        message: impl Message + 'static,
        limit: Duration,
    ) -> Result<Answer> {
        grpc::unary(&self.channel, path, in_kubernetes_namespace(message), limit).await
    }
}

/// Selects Kubernetes' share of containerd's own services; CRI calls ignore it.
fn in_kubernetes_namespace<T>(message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert("containerd-namespace", MetadataValue::from_static("k8s.io"));
    request
}

/// The kubelet removes things at any moment, so whatever was just listed may be gone.
fn unless_gone<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if answered(&error, tonic::Code::NotFound) => Ok(None),
        result => result.map(Some),
    }
}
