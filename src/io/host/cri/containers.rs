//! Containers: their state, their last log lines, and stopping one.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::messages::{
    ById, ContainerFilter, ContainerStatus, List, ListedContainer, One, StopContainerRequest,
};
use super::{QUICK, Runtime, unless_gone};

/// Go programs follow a bad flag with their whole usage text, so the tail has to be generous.
const LOG_TAIL_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerState {
    Created,
    Running,
    Exited { code: i32 },
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Container {
    pub id: String,
    pub state: ContainerState,
    pub created: Timestamp,
    /// The runtime's own explanation, such as why the program could not be started.
    pub message: String,
    pub pod_annotations: BTreeMap<String, String>,
    log: PathBuf,
}

impl Runtime<'_> {
    /// The containers that carry all these labels, newest first.
    pub async fn containers(&self, labels: &[(&str, &str)]) -> Result<Vec<Container>> {
        let labels = labels.iter().map(|(key, value)| (key.to_string(), value.to_string()));
        let request = One { item: Some(ContainerFilter { labels: labels.collect() }) };
        let mut list: List<ListedContainer> =
            self.call("RuntimeService/ListContainers", request, QUICK).await?;
        list.items.sort_by_key(|container| Reverse(container.created_at));
        let sandboxes = self.list_sandboxes().await?.items;

        let mut containers = Vec::new();
        for listed in list.items {
            let request = ById { id: listed.id.clone() };
            let answer: Option<One<ContainerStatus>> =
                unless_gone(self.call("RuntimeService/ContainerStatus", request, QUICK).await)?;
            let Some(status) = answer.and_then(|answer| answer.item) else { continue };
            let sandbox = sandboxes.iter().find(|sandbox| sandbox.id == listed.sandbox_id);
            containers.push(Container {
                id: listed.id,
                state: match status.state {
                    0 => ContainerState::Created,
                    1 => ContainerState::Running,
                    2 => ContainerState::Exited { code: status.exit_code },
                    _ => ContainerState::Unknown,
                },
                created: Timestamp::from_nanosecond(status.created_at.into())?,
                message: status.message,
                pod_annotations: sandbox.map(|it| it.annotations.clone()).unwrap_or_default(),
                log: status.log_path.into(),
            });
        }
        Ok(containers)
    }

    /// The containers of one control-plane component's static Pod, newest first.
    pub async fn static_pod_containers(&self, component: &str) -> Result<Vec<Container>> {
        let labels = [
            ("io.kubernetes.pod.namespace", "kube-system"),
            ("io.kubernetes.container.name", component),
        ];
        let mut containers = self.containers(&labels).await?;
        containers.retain(|container| {
            let source = container.pod_annotations.get("kubernetes.io/config.source");
            source.is_some_and(|source| source == "file")
        });
        Ok(containers)
    }

    /// Those of [`Self::static_pod_containers`] that run.
    pub async fn running_containers(&self, component: &str) -> Result<Vec<Container>> {
        let mut containers = self.static_pod_containers(component).await?;
        containers.retain(|container| container.state == ContainerState::Running);
        Ok(containers)
    }

    /// Stops whatever runs of one component's static Pod.
    pub async fn stop_component(&self, component: &str, grace: Duration) -> Result<()> {
        for container in self.running_containers(component).await? {
            self.stop_container(&container, grace).await?;
        }
        Ok(())
    }

    /// Returns once the container has ended. It is killed if it outlasts `grace`.
    async fn stop_container(&self, container: &Container, grace: Duration) -> Result<()> {
        if self.host.only_reports(format_args!("stop container {:.12}", container.id)) {
            return Ok(());
        }
        let grace_seconds = grace.as_secs().try_into()?;
        let request = StopContainerRequest { id: container.id.clone(), grace_seconds };
        let answer = self.call("RuntimeService/StopContainer", request, grace + 3 * QUICK).await;
        unless_gone::<()>(answer).map(drop)
    }

    /// The last lines that the container wrote. Empty if its log cannot be read.
    pub fn log_tail(&self, container: &Container, lines: usize) -> Vec<String> {
        last_lines(&read_tail(&container.log).unwrap_or_default(), lines)
    }
}

fn read_tail(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let start = file.metadata()?.len().saturating_sub(LOG_TAIL_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(LOG_TAIL_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let whole_lines = if start == 0 { &text } else { text.split_once('\n').unwrap_or_default().1 };
    Ok(whole_lines.to_owned())
}

/// Each record is `time stream tag text`; the tag `P` means that the line goes on in the next.
fn last_lines(log: &str, count: usize) -> Vec<String> {
    let mut text = String::new();
    for record in log.lines() {
        let mut fields = record.splitn(4, ' ').skip(2);
        let continues = fields.next() == Some("P");
        text.extend([fields.next().unwrap_or_default(), if continues { "" } else { "\n" }]);
    }
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(count)..].iter().map(ToString::to_string).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn log_records_lose_their_prefix_and_split_lines_are_joined() {
        let log = "t stdout F old\nt stderr P unknown \nt stderr F flag: --x\nt stderr F \nt stderr F bye\n";
        assert_eq!(last_lines(log, 2), ["unknown flag: --x", "bye"]);
        assert_eq!(last_lines(log, 9).len(), 3);
    }
}
