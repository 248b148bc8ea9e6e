//! The container runtime, over CRI v1.

mod containers;
mod images;
mod messages;
mod sandboxes;
mod socket;
mod status;

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use http::uri::PathAndQuery;
use prost::Message;
use tonic::metadata::MetadataValue;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};

pub use containers::{Container, ContainerState};
pub use sandboxes::Sandbox;
pub use status::{CgroupDriver, RuntimeStatus};

use super::Host;
use crate::config::CriSocket;
use crate::error::{Code, Failure, describe};

/// For calls that only read the runtime's memory.
const QUICK: Duration = Duration::from_secs(10);
/// The kubelet's own limit; a busy node's lists outgrow gRPC's default.
const LARGEST_ANSWER: usize = 16 << 20;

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
        let version: messages::VersionResponse =
            match runtime.call("RuntimeService/Version", (), QUICK).await {
                Err(error) if answered(&error, tonic::Code::Unimplemented) => {
                    return Err(without_cri(socket).into());
                }
                result => result?,
            };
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
        let mut request = Request::new(message);
        // Selects Kubernetes' share of containerd's own services; CRI calls ignore it.
        request.metadata_mut().insert("containerd-namespace", MetadataValue::from_static("k8s.io"));
        let path = PathAndQuery::try_from(path)?;
        let mut client = tonic::client::Grpc::new(self.channel.clone())
            .max_decoding_message_size(LARGEST_ANSWER);
        let exchange = async {
            client.ready().await.map_err(|error| anyhow!(describe(&error)))?;
            let answer = client.unary(request, path, tonic_prost::ProstCodec::default()).await;
            Ok(answer.map_err(Refusal)?.into_inner())
        };
        let answer = tokio::time::timeout(limit, exchange).await;
        answer.map_err(|_| anyhow!("no answer within {}s", limit.as_secs()))?
    }
}

/// A gRPC status, shown as its message alone.
#[derive(Debug)]
struct Refusal(Status);

impl std::fmt::Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0.message() {
            "" => out.write_str(self.0.code().description()),
            message => out.write_str(message),
        }
    }
}

impl std::error::Error for Refusal {}

fn answered(error: &anyhow::Error, code: tonic::Code) -> bool {
    error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.0.code() == code)
}

/// The kubelet removes things at any moment, so whatever was just listed may be gone.
fn unless_gone<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if answered(&error, tonic::Code::NotFound) => Ok(None),
        result => result.map(Some),
    }
}
