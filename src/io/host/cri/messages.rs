//! The few fields of CRI v1 (`runtime.v1`) that we read or send. Protobuf skips the rest, and
//! only the tags matter, so messages of the same shape share a type.

use std::collections::BTreeMap;
use std::fmt::Debug;

use prost::Message;

pub type Labels = BTreeMap<String, String>;

/// A message of which we use only the first field, which is another message.
#[derive(Message)]
pub struct One<T: Message + Default + Debug> {
    #[prost(message, optional, tag = "1")]
    pub item: Option<T>,
}

/// The same where that field is repeated.
#[derive(Message)]
pub struct List<T: Message + Default + Debug> {
    #[prost(message, repeated, tag = "1")]
    pub items: Vec<T>,
}

#[derive(Message)]
pub struct ById {
    #[prost(string, tag = "1")]
    pub id: String,
}

#[derive(Message)]
pub struct VersionResponse {
    #[prost(string, tag = "2")]
    pub runtime_name: String,
    #[prost(string, tag = "3")]
    pub runtime_version: String,
}

#[derive(Message)]
pub struct StatusRequest {
    #[prost(bool, tag = "1")]
    pub verbose: bool,
}

#[derive(Message)]
pub struct StatusResponse {
    #[prost(message, optional, tag = "1")]
    pub status: Option<List<Condition>>,
    #[prost(btree_map = "string, string", tag = "2")]
    pub info: Labels,
}

#[derive(Message)]
pub struct Condition {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(bool, tag = "2")]
    pub holds: bool,
    #[prost(string, tag = "3")]
    pub reason: String,
    #[prost(string, tag = "4")]
    pub message: String,
}

#[derive(Message)]
pub struct LinuxRuntimeConfig {
    /// 0 is systemd, 1 is cgroupfs.
    #[prost(int32, tag = "1")]
    pub cgroup_driver: i32,
}

#[derive(Message)]
pub struct ImageSpec {
    #[prost(string, tag = "1")]
    image: String,
    /// CRI-O checks the signature of this one, and refuses a container without it.
    #[prost(string, tag = "18")]
    user_specified_image: String,
}

impl ImageSpec {
    pub fn named(image: &str) -> Self {
        Self { image: image.to_owned(), user_specified_image: image.to_owned() }
    }
}

#[derive(Message)]
pub struct ListedSandbox {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(message, optional, tag = "2")]
    pub metadata: Option<SandboxMetadata>,
    #[prost(btree_map = "string, string", tag = "6")]
    pub annotations: Labels,
}

#[derive(Message)]
pub struct SandboxMetadata {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub uid: String,
    #[prost(string, tag = "3")]
    pub namespace: String,
}

#[derive(Message)]
pub struct SandboxStatus {
    #[prost(message, optional, tag = "6")]
    pub linux: Option<One<Namespaces>>,
}

#[derive(Message)]
pub struct Namespaces {
    #[prost(message, optional, tag = "2")]
    pub options: Option<NamespaceOptions>,
}

#[derive(Message)]
pub struct NamespaceOptions {
    #[prost(int32, tag = "1")]
    pub network: i32,
}

pub const NODE_NAMESPACE: i32 = 2;

#[derive(Message)]
pub struct ContainerFilter {
    #[prost(btree_map = "string, string", tag = "4")]
    pub labels: Labels,
}

#[derive(Message)]
pub struct ListedContainer {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub sandbox_id: String,
    #[prost(int64, tag = "7")]
    pub created_at: i64,
}

#[derive(Message)]
pub struct ContainerStatus {
    /// 0 is created, 1 running, 2 exited.
    #[prost(int32, tag = "3")]
    pub state: i32,
    #[prost(int64, tag = "4")]
    pub created_at: i64,
    #[prost(int32, tag = "7")]
    pub exit_code: i32,
    #[prost(string, tag = "11")]
    pub message: String,
    #[prost(string, tag = "15")]
    pub log_path: String,
}

#[derive(Message)]
pub struct StopContainerRequest {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(int64, tag = "2")]
    pub grace_seconds: i64,
}

/// A layer in containerd's own `content.v1.ListStatusesResponse`: CRI itself reports no progress.
#[derive(Message)]
pub struct Download {
    #[prost(int64, tag = "4")]
    pub received: i64,
    #[prost(int64, tag = "5")]
    pub total: i64,
}
