//! gRPC calls with hand-declared messages, for the container runtime and for etcd.

use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::Stream;
use http::uri::PathAndQuery;
use prost::Message;
use tonic::client::Grpc;
use tonic::transport::Channel;
use tonic::{Request, Status, Streaming};
use tonic_prost::ProstCodec;

use crate::report::error::describe;

/// The kubelet's own limit; a busy node's lists outgrow gRPC's default.
const LARGEST_ANSWER: usize = 16 << 20;

pub async fn unary<Answer: Message + Default + 'static>(
    channel: &Channel,
    path: String,
    request: Request<impl Message + 'static>,
    limit: Duration,
) -> Result<Answer> {
    let path = PathAndQuery::try_from(path)?;
    within(limit, async {
        let answer = ready(channel).await?.unary(request, path, ProstCodec::default()).await;
        Ok(answer.map_err(Refusal)?.into_inner())
    })
    .await
}

/// `limit` bounds the start of the answer. Read it with [`next`].
pub async fn stream<Part: Message + Default + 'static>(
    channel: &Channel,
    path: &'static str,
    request: Request<impl Stream<Item: Message + 'static> + Send + 'static>,
    limit: Duration,
) -> Result<Streaming<Part>> {
    let path = PathAndQuery::from_static(path);
    within(limit, async {
        let answer = ready(channel).await?.streaming(request, path, ProstCodec::default()).await;
        Ok(answer.map_err(Refusal)?.into_inner())
    })
    .await
}

pub async fn next<Part>(stream: &mut Streaming<Part>, limit: Duration) -> Result<Option<Part>> {
    within(limit, async { Ok(stream.message().await.map_err(Refusal)?) }).await
}

async fn ready(channel: &Channel) -> Result<Grpc<Channel>> {
    let mut client = Grpc::new(channel.clone()).max_decoding_message_size(LARGEST_ANSWER);
    client.ready().await.map_err(|error| anyhow!(describe(&error)))?;
    Ok(client)
}

async fn within<T>(limit: Duration, exchange: impl Future<Output = Result<T>>) -> Result<T> {
    let answer = tokio::time::timeout(limit, exchange).await;
    answer.map_err(|_| anyhow!("no answer within {}s", limit.as_secs()))?
}

/// A gRPC status, shown as its message and, where the connection failed, the root of that.
#[derive(Debug)]
pub struct Refusal(pub Status);

impl std::fmt::Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let causes = std::iter::successors(std::error::Error::source(&self.0), |it| it.source());
        match (self.0.message(), causes.last()) {
            (_, Some(root)) => write!(out, "{root}"),
            ("", None) => out.write_str(self.0.code().description()),
            (message, None) => out.write_str(message),
        }
    }
}

impl std::error::Error for Refusal {}

pub fn answered(error: &anyhow::Error, code: tonic::Code) -> bool {
    error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.0.code() == code)
}
