//! Storing blobs in containerd. `ctr` would send them singly, and wait for an answer to every part.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::channel::mpsc;
use futures::{SinkExt, StreamExt, TryStreamExt};
use jiff::{SignedDuration, Timestamp};
use prost::Message;
use tokio::sync::{Mutex, MutexGuard};

use super::messages::Labels;
use super::{QUICK, Runtime, in_kubernetes_namespace};
use crate::io::grpc::{self, answered};
use crate::io::random;

const WRITE: &str = "/containerd.services.content.v1.Content/Write";
const LEASES: &str = "/containerd.services.leases.v1.Leases";
/// One is sent while those before it are synced to disk.
const BLOBS_AT_ONCE: usize = 4;
/// For one answer, which may follow the sync of a whole layer.
const LONGEST_WRITE: Duration = Duration::from_secs(10 * 60);
/// After this, containerd deletes what a killed import has left.
const LEASE_LENGTH: SignedDuration = SignedDuration::from_hours(24);
const ACTION_WRITE: i32 = 1;
const ACTION_COMMIT: i32 = 2;

/// containerd verifies the digest and the size.
pub struct Content<'a> {
    pub digest: String,
    pub size: u64,
    pub parts: Box<dyn Iterator<Item = Result<Vec<u8>>> + 'a>,
}

/// Keeps containerd's garbage collection from blobs that no image refers to yet.
#[derive(Clone, Message)]
pub(super) struct Lease {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(btree_map = "string, string", tag = "3")]
    labels: Labels,
}

#[derive(Message)]
struct WriteRequest {
    #[prost(int32, tag = "1")]
    action: i32,
    #[prost(string, tag = "2")]
    reference: String,
    #[prost(uint64, tag = "3")]
    size: u64,
    #[prost(string, tag = "4")]
    digest: String,
    #[prost(uint64, tag = "5")]
    offset: u64,
    #[prost(bytes = "vec", tag = "6")]
    data: Vec<u8>,
}

#[derive(Message)]
struct WriteAnswer {
    #[prost(int32, tag = "1")]
    action: i32,
}

impl WriteRequest {
    fn new(action: i32, offset: u64, data: Vec<u8>) -> Self {
        Self { action, offset, data, ..Self::default() }
    }
}

impl Runtime<'_> {
    pub(super) async fn create_lease(&self) -> Result<Lease> {
        let expiry = format!("{:.0}", Timestamp::now() + LEASE_LENGTH);
        let lease = Lease {
            id: format!("kubestrap-{}", hex::encode(random::bytes::<8>()?)),
            labels: [("containerd.io/gc.expire".to_owned(), expiry)].into(),
        };
        let created = self.call_path::<()>(format!("{LEASES}/Create"), lease.clone(), QUICK).await;
        created.map(|()| lease).context("cannot create a lease in containerd")
    }

    pub(super) async fn delete_lease(&self, Lease { id, .. }: Lease) -> Result<()> {
        let lease = Lease { id, labels: Labels::new() };
        let deleted = self.call_path(format!("{LEASES}/Delete"), lease, QUICK).await;
        deleted.context("cannot delete a lease in containerd")
    }

    pub(super) async fn store(&self, lease: &Lease, blobs: Vec<Content<'_>>) -> Result<()> {
        let sending = Mutex::new(());
        let store_one = async |blob: Content<'_>| {
            let digest = blob.digest.clone();
            match self.write(lease, blob, sending.lock().await).await {
                Err(error) if answered(&error, tonic::Code::AlreadyExists) => Ok(()),
                outcome => outcome.with_context(|| format!("containerd cannot store {digest}")),
            }
        };
        futures::stream::iter(blobs).map(Ok).try_for_each_concurrent(BLOBS_AT_ONCE, store_one).await
    }

    async fn write(
        &self,
        lease: &Lease,
        Content { digest, size, parts }: Content<'_>,
        sending: MutexGuard<'_, ()>,
    ) -> Result<()> {
        let (mut sender, messages) = mpsc::channel(0);
        let reference = format!("{}-{digest}", lease.id);
        // Only this names the digest. Named later, a blob that another call has stored meanwhile
        // would end this one without coming under its lease.
        let opening = WriteRequest { reference, size, digest, ..WriteRequest::default() };
        let send = async {
            let mut offset = 0;
            for part in parts {
                let (data, start) = (part?, offset);
                offset += data.len() as u64;
                // If containerd has ended the call, its answer says why.
                if sender.send(WriteRequest::new(ACTION_WRITE, start, data)).await.is_err() {
                    return Ok(());
                }
            }
            let _ = sender.send(WriteRequest::new(ACTION_COMMIT, offset, Vec::new())).await;
            drop((sender, sending));
            Ok(())
        };
        let await_commit = async {
            let mut request =
                in_kubernetes_namespace(futures::stream::iter([opening]).chain(messages));
            request.metadata_mut().insert("containerd-lease", lease.id.parse()?);
            let mut answers = grpc::stream(&self.channel, WRITE, request, LONGEST_WRITE).await?;
            while let Some(WriteAnswer { action }) = grpc::next(&mut answers, LONGEST_WRITE).await?
            {
                if action == ACTION_COMMIT {
                    return Ok(());
                }
            }
            bail!("it ended the call early")
        };
        tokio::try_join!(send, await_commit).map(drop)
    }
}
