//! Running one program from an image to its end, with no kubelet. A running one would remove it.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use prost::Message;

use super::messages::{
    ById, ImageSpec, Labels, NODE_NAMESPACE, NamespaceOptions, One, SandboxMetadata,
};
use super::{CgroupDriver, ContainerState, Runtime};
use crate::io::wait::{PollResult, Wait};

const NAME: &str = "kubestrap-job";
const NAMESPACE: &str = "kube-system";
const LABEL: &str = "kubestrap.io/job";
const LOG_FILE: &str = "job.log";
const LOG_LINES: usize = 8;
const LONGEST_START: Duration = Duration::from_secs(120);

pub struct Job<'a> {
    pub image: &'a str,
    pub command: Vec<String>,
    /// Shown to the program at the same path. Its log is kept there too.
    pub directory: &'a Path,
    pub cgroup_driver: CgroupDriver,
    pub limit: Duration,
}

pub enum JobEnd {
    Succeeded,
    /// With the runtime's reason, such as that the image has no such program.
    NeverRan(String),
    Failed {
        code: i32,
        log: Vec<String>,
    },
}

impl Runtime<'_> {
    pub async fn run_job(&self, job: &Job<'_>) -> Result<JobEnd> {
        self.remove_jobs().await?;
        let end = self.start_and_await(job).await;
        self.remove_jobs().await?;
        end
    }

    /// Also ends one that a killed run has left behind.
    pub async fn remove_jobs(&self) -> Result<()> {
        for sandbox in
            self.sandboxes().await?.iter().filter(|it| it.pod == format!("{NAMESPACE}/{NAME}"))
        {
            self.remove_sandbox(sandbox).await?;
        }
        Ok(())
    }

    async fn start_and_await(&self, job: &Job<'_>) -> Result<JobEnd> {
        let request = One { item: Some(sandbox(job)) };
        let pod: ById = self.call("RuntimeService/RunPodSandbox", request, LONGEST_START).await?;
        let request = CreateRequest {
            sandbox_id: pod.id,
            config: Some(container(job)),
            sandbox: Some(sandbox(job)),
        };
        let started = async {
            let created: ById =
                self.call("RuntimeService/CreateContainer", request, LONGEST_START).await?;
            self.call::<()>("RuntimeService/StartContainer", created, LONGEST_START).await
        };
        if let Err(error) = started.await {
            return Ok(JobEnd::NeverRan(error.root_cause().to_string()));
        }
        let poll = async || {
            let container = self.containers(&[(LABEL, NAME)]).await?.pop();
            let container =
                container.context("its container was removed; is the kubelet running?")?;
            Ok(match container.state {
                ContainerState::Exited { code: 0 } => PollResult::Ready(JobEnd::Succeeded),
                ContainerState::Exited { code } => PollResult::Ready(JobEnd::Failed {
                    code,
                    log: self.log_tail(&container, LOG_LINES),
                }),
                _ => PollResult::pending("it is still at work"),
            })
        };
        Wait::new(self.host.events(), job.command.first().map_or(NAME, String::as_str), job.limit)
            .until(poll)
            .await
    }
}

/// The host's network spares the job a CNI.
fn namespaces() -> Option<NamespaceOptions> {
    Some(NamespaceOptions { network: NODE_NAMESPACE })
}

fn sandbox(job: &Job<'_>) -> SandboxConfig {
    let cgroup_parent = match job.cgroup_driver {
        CgroupDriver::Systemd => "/system.slice",
        CgroupDriver::Cgroupfs => "",
    };
    SandboxConfig {
        metadata: Some(SandboxMetadata {
            name: NAME.into(),
            uid: NAME.into(),
            namespace: NAMESPACE.into(),
        }),
        log_directory: job.directory.display().to_string(),
        linux: Some(LinuxSandbox {
            cgroup_parent: cgroup_parent.into(),
            security: Some(One { item: namespaces() }),
        }),
    }
}

fn container(job: &Job<'_>) -> ContainerConfig {
    let directory = job.directory.display().to_string();
    // Under SELinux, only this type may write to a directory of the host's without relabelling it.
    let security = ContainerSecurity {
        namespaces: namespaces(),
        selinux: Some(Selinux { kind: "spc_t".into() }),
    };
    ContainerConfig {
        name: Some(ById { id: NAME.into() }),
        image: Some(ImageSpec::named(job.image)),
        command: job.command.clone(),
        mounts: vec![Mount { inside: directory.clone(), outside: directory }],
        labels: [(LABEL.into(), NAME.into())].into(),
        log_file: LOG_FILE.into(),
        linux: Some(LinuxContainer { security: Some(security) }),
    }
}

#[derive(Message)]
struct SandboxConfig {
    #[prost(message, optional, tag = "1")]
    metadata: Option<SandboxMetadata>,
    #[prost(string, tag = "3")]
    log_directory: String,
    #[prost(message, optional, tag = "8")]
    linux: Option<LinuxSandbox>,
}

#[derive(Message)]
struct LinuxSandbox {
    #[prost(string, tag = "1")]
    cgroup_parent: String,
    #[prost(message, optional, tag = "2")]
    security: Option<One<NamespaceOptions>>,
}

#[derive(Message)]
struct CreateRequest {
    #[prost(string, tag = "1")]
    sandbox_id: String,
    #[prost(message, optional, tag = "2")]
    config: Option<ContainerConfig>,
    #[prost(message, optional, tag = "3")]
    sandbox: Option<SandboxConfig>,
}

#[derive(Message)]
struct ContainerConfig {
    #[prost(message, optional, tag = "1")]
    name: Option<ById>,
    #[prost(message, optional, tag = "2")]
    image: Option<ImageSpec>,
    #[prost(string, repeated, tag = "3")]
    command: Vec<String>,
    #[prost(message, repeated, tag = "7")]
    mounts: Vec<Mount>,
    #[prost(btree_map = "string, string", tag = "9")]
    labels: Labels,
    #[prost(string, tag = "11")]
    log_file: String,
    #[prost(message, optional, tag = "15")]
    linux: Option<LinuxContainer>,
}

#[derive(Message)]
struct Mount {
    #[prost(string, tag = "1")]
    inside: String,
    #[prost(string, tag = "2")]
    outside: String,
}

#[derive(Message)]
struct LinuxContainer {
    #[prost(message, optional, tag = "2")]
    security: Option<ContainerSecurity>,
}

#[derive(Message)]
struct ContainerSecurity {
    #[prost(message, optional, tag = "3")]
    namespaces: Option<NamespaceOptions>,
    #[prost(message, optional, tag = "4")]
    selinux: Option<Selinux>,
}

#[derive(Message)]
struct Selinux {
    #[prost(string, tag = "3")]
    kind: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_containers_image_is_named_in_fields_1_and_18() {
        let job = Job {
            image: "e:1",
            command: Vec::new(),
            directory: Path::new("/"),
            cgroup_driver: CgroupDriver::Systemd,
            limit: Duration::ZERO,
        };
        assert_eq!(container(&job).image.unwrap().encode_to_vec(), b"\x0a\x03e:1\x92\x01\x03e:1");
    }
}
