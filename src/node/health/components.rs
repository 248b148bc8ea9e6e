//! Watching this node's static Pods through their health endpoints and the container runtime.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::disk::{ROOM_TO_SURVIVE, disk_fault};
use super::log_tail::LogTail;
use super::{KubeletWatch, health_error, no_container, split_url};
use crate::components::kubelet;
use crate::components::static_pods::{self, Component};
use crate::config::CriSocket;
use crate::io::host::cri::{Container, ContainerState, Runtime};
use crate::io::host::{Host, Process};
use crate::io::kube::{Http, Kubeconfig, Trust};
use crate::io::wait::{PollResult, Wait};
use crate::report::error::{Code, Failure, Report};

const RUNTIME_INTERVAL: Duration = Duration::from_millis(500);
/// Reading the journal starts a process, and a healthy kubelet needs this long anyway.
const JOURNAL_INTERVAL: Duration = Duration::from_secs(3);
/// Time for the runtime to restart.
const RUNTIME_OUTAGE: Duration = Duration::from_secs(10);
/// Covers a predecessor's grace period and the kubelet's pause after it.
const LONGEST_HANDOVER: Duration = Duration::from_secs(60);
const JUST_STARTED: Duration = Duration::from_secs(10);
const LOG_LINES: usize = 1000;
/// One crash can be a lost race. This many, with all it needs in place, are a fault.
const CRASHES_TOLERATED: usize = 2;

pub struct ComponentWatch<'a> {
    host: &'a Host,
    runtime: Runtime<'a>,
    kubelet: KubeletWatch<'a>,
    watched: Vec<Watched>,
    socket: CriSocket,
    inspected: Instant,
    runtime_away_since: Option<Instant>,
}

struct Watched {
    component: Component,
    /// Only watched since the API server cannot be healthy without it.
    is_dependency: bool,
    /// etcd's.
    data_directory: Option<PathBuf>,
    http: Http,
    path: String,
    /// Containers of a Pod that the kubelet saw before this are from an earlier manifest.
    written: Timestamp,
    /// Since when everything that this component needs has been healthy.
    unblocked: Option<Timestamp>,
    /// When a container of an earlier manifest was last seen running, and so holding the ports.
    predecessor_seen: Option<Timestamp>,
    crashes: BTreeSet<String>,
    journal_read: Instant,
    /// What is wrong with its container, which says more than its health endpoint.
    container_problem: Option<String>,
}

impl<'a> ComponentWatch<'a> {
    /// Watches those of `components` that have a manifest here. `admin` opens the API server's
    /// health endpoint even where anonymous requests are switched off.
    pub async fn new(
        host: &'a Host,
        socket: &CriSocket,
        components: &[Component],
        admin: &Kubeconfig,
    ) -> Result<Self> {
        let mut watched = Vec::new();
        let needs_etcd = components.contains(&Component::ApiServer)
            && !components.contains(&Component::Etcd)
            && static_pods::read(host, Component::ApiServer)?
                .is_some_and(|it| static_pods::uses_local_etcd(&it));
        for component in
            needs_etcd.then_some(Component::Etcd).into_iter().chain(components.iter().copied())
        {
            let Some(manifest) = static_pods::read(host, component)? else { continue };
            let url = static_pods::health_url(&manifest)?;
            let (server, mut path) = split_url(&url);
            let http = if component == Component::ApiServer {
                path = "/readyz";
                let mut local = admin.clone();
                local.set_server(server);
                Http::for_kubeconfig(&local).await?
            } else {
                // These serve on loopback, under certificates that they sign themselves.
                Http::new(server, Trust::Anyone)?
            };
            watched.push(Watched {
                component,
                is_dependency: !components.contains(&component),
                data_directory: static_pods::data_directory(&manifest).map(PathBuf::from),
                http,
                path: path.to_owned(),
                written: host.modified(component.manifest_path())?,
                unblocked: None,
                predecessor_seen: None,
                crashes: BTreeSet::new(),
                journal_read: Instant::now(),
                container_problem: None,
            });
        }
        let (runtime, kubelet) = (host.runtime(socket).await?, KubeletWatch::new(host));
        let (socket, inspected) = (socket.clone(), Instant::now());
        Ok(Self { host, runtime, kubelet, watched, socket, inspected, runtime_away_since: None })
    }

    pub async fn until_healthy(mut self, limit: impl Into<Duration>) -> Result<()> {
        self.wait(limit).until(async || self.poll().await).await
    }

    /// For manifests that may have been replaced. One that was changed and changed back unseen by
    /// the kubelet gets no new container, so in the end any healthy container will do.
    pub async fn until_new_containers_are_healthy(
        mut self,
        limit: impl Into<Duration>,
    ) -> Result<()> {
        let started = Instant::now();
        let wait = self.wait(limit);
        wait.until(async || match started.elapsed() < LONGEST_HANDOVER {
            true => self.poll_new_container().await,
            false => self.poll().await,
        })
        .await
    }

    fn wait(&self, limit: impl Into<Duration>) -> Wait {
        let what = match &self.watched[..] {
            [only] | [Watched { is_dependency: true, .. }, only] => only.component.name(),
            _ => "the control plane",
        };
        Wait::new(self.host.events(), what, limit).next_step(
            "the components' logs are in /var/log/pods, the kubelet's in `journalctl -u kubelet`",
        )
    }

    /// Like a poll of [`Self::until_healthy`], but an answer from a predecessor does not count.
    pub async fn poll_new_container(&mut self) -> Result<PollResult<()>> {
        let took_over = self.runs_current_manifests().await.unwrap_or(false);
        Ok(match self.poll().await? {
            PollResult::Ready(()) if !took_over => {
                // A manifest that the kubelet rejects leaves the predecessor running.
                for watched in self.watched.iter_mut().filter(|it| !it.is_dependency) {
                    watched.ask_kubelet(self.host).await?;
                }
                PollResult::pending("the kubelet has not started it yet")
            }
            seen => seen,
        })
    }

    /// Whether each component runs, and only from the manifest that is there now.
    async fn runs_current_manifests(&mut self) -> Result<bool> {
        let mut all_do = true;
        for watched in self.watched.iter_mut().filter(|it| !it.is_dependency) {
            let running = self.runtime.running_containers(watched.component.name()).await?;
            all_do &= !watched.note_predecessor(&running) && !running.is_empty();
        }
        Ok(all_do)
    }

    /// What is wrong with each component right now, with its last log lines if it has exited.
    pub async fn faults(&self) -> Vec<(Component, String)> {
        let examine = async |watched: &Watched| {
            let error = super::quick_health_error(&watched.http, &watched.path).await?;
            let containers = self.runtime.static_pod_containers(watched.component.name()).await;
            // One that keeps crashing may be caught in the moment after a start.
            let containers = containers.unwrap_or_default();
            let has_failed = |it: &&Container| {
                matches!(it.state, ContainerState::Exited { code: 1.. })
                    && was_seen_since(it, watched.written)
            };
            let is_fresh = |it: &Container| {
                it.state != ContainerState::Running || it.created + JUST_STARTED > Timestamp::now()
            };
            let is_newest_fresh = containers.first().is_some_and(is_fresh);
            let crash = containers.iter().find(has_failed).filter(|_| is_newest_fresh);
            let fault = match crash.or(containers.first()) {
                Some(last @ Container { state: ContainerState::Exited { code }, .. }) => {
                    let tail = LogTail::of(&self.runtime.log_tail(last, LOG_LINES));
                    format!("exits with status {code}:{}", tail.quoted())
                }
                Some(_) => format!("is not healthy: {error}"),
                None => {
                    let log = kubelet::log_since(self.host, watched.written).await;
                    match no_container::explain(watched.component, &log) {
                        Ok(_) => "has no container".to_owned(),
                        Err(reason) => format!("has no container; {reason}"),
                    }
                }
            };
            Some((watched.component, fault))
        };
        let faults = futures::future::join_all(self.watched.iter().map(examine)).await;
        faults.into_iter().flatten().collect()
    }

    /// One poll. Fails once it is certain that a component will not come up.
    pub async fn poll(&mut self) -> Result<PollResult<()>> {
        self.kubelet.check().await?;
        let inspect = self.inspected.elapsed() >= RUNTIME_INTERVAL;
        if inspect {
            self.inspected = Instant::now();
        }
        let (mut first_error, mut blocked, mut runtime_is_away) = (None, false, false);
        let is_one_of_many = self.watched.iter().filter(|it| !it.is_dependency).count() > 1;
        for watched in &mut self.watched {
            watched.unblocked =
                (!blocked).then(|| watched.unblocked.unwrap_or_else(Timestamp::now));
            // While its storage or API server is down, a component's own endpoint says nothing new.
            let error = if blocked {
                Some(String::new())
            } else {
                health_error(&watched.http, &watched.path).await
            };
            let Some(error) = error else { continue };
            let name = watched.component.name();
            if inspect {
                match self.runtime.static_pod_containers(name).await {
                    Ok(containers) => watched.inspect(self.host, &self.runtime, containers).await?,
                    Err(_) => {
                        watched.container_problem =
                            Some("the container runtime does not answer".to_owned());
                        runtime_is_away = true;
                    }
                }
            }
            let seen = watched.container_problem.clone().unwrap_or(error);
            first_error.get_or_insert(if is_one_of_many || watched.is_dependency {
                format!("{name}: {seen}")
            } else {
                seen
            });
            blocked |= matches!(watched.component, Component::Etcd | Component::ApiServer);
        }
        if inspect {
            self.check_runtime_outage(runtime_is_away).await?;
        }
        Ok(first_error.map_or(PollResult::Ready(()), PollResult::Pending))
    }

    async fn check_runtime_outage(&mut self, is_away: bool) -> Result<()> {
        self.runtime_away_since =
            is_away.then(|| self.runtime_away_since.unwrap_or_else(Instant::now));
        if self.runtime_away_since.is_some_and(|since| since.elapsed() >= RUNTIME_OUTAGE) {
            // A new connection tells a runtime that is gone from one that is slow, and says why.
            self.host.runtime(&self.socket).await?;
        }
        Ok(())
    }
}

impl Watched {
    /// Returns whether one of these runs from an earlier manifest.
    fn note_predecessor(&mut self, containers: &[Container]) -> bool {
        let is_one = |it: &Container| {
            it.state == ContainerState::Running && !was_seen_since(it, self.written)
        };
        let has_one = containers.iter().any(is_one);
        self.predecessor_seen = has_one.then(Timestamp::now).or(self.predecessor_seen);
        has_one
    }

    /// A kubelet that has just started runs a new Pod beside the old one for a moment.
    fn started_unhindered(&self, container: &Container) -> bool {
        let was_alone = self
            .predecessor_seen
            .is_none_or(|seen| container.created > seen + RUNTIME_INTERVAL * 2);
        was_alone && self.unblocked.is_some_and(|since| container.created >= since)
    }

    /// `containers` are the component's, newest first.
    async fn inspect(
        &mut self,
        host: &Host,
        runtime: &Runtime<'_>,
        mut containers: Vec<Container>,
    ) -> Result<()> {
        let newest = containers.first().map(|container| container.state);
        self.note_predecessor(&containers);
        containers.retain(|container| was_seen_since(container, self.written));
        if containers.is_empty() && newest != Some(ContainerState::Running) {
            return self.ask_kubelet(host).await;
        }
        self.container_problem = match newest {
            Some(ContainerState::Exited { code }) => {
                Some(format!("its container exited with {code}"))
            }
            _ => None,
        };
        for container in &containers {
            let ContainerState::Exited { code: code @ 1.. } = container.state else { continue };
            let mut log = runtime.log_tail(container, LOG_LINES);
            let never_ran = log.is_empty() && !container.message.is_empty();
            log.extend(never_ran.then(|| container.message.clone()));
            let tail = LogTail::of(&log);
            self.check_disk(host, code, &tail)?;
            if never_ran || self.started_unhindered(container) {
                self.crashes.insert(container.id.clone());
            }
            let port_owner =
                tail.taken_port().and_then(|port| Some((port, self.port_owner(host, port)?)));
            if tail.is_final || port_owner.is_some() || self.crashes.len() >= CRASHES_TOLERATED {
                return Err(self.failure(code, &tail, port_owner).into());
            }
        }
        Ok(())
    }

    /// Whatever its log says, an etcd that has crashed on such a disk will crash again.
    fn check_disk(&self, host: &Host, code: i32, tail: &LogTail) -> Result<(), Failure> {
        let fault =
            self.data_directory.as_ref().and_then(|it| disk_fault(host, it, ROOM_TO_SURVIVE));
        let Some(fault) = fault else { return Ok(()) };
        let Report { message, next_step, .. } = Report::from(&anyhow::Error::new(fault));
        let message =
            format!("{message}, and {} exits with status {code}:{}", self.component, tail.quoted());
        let step = format!("{}, and run this command again", next_step.unwrap_or_default());
        Err(Failure::new(Code::ComponentFailed, message).next_step(step))
    }

    async fn ask_kubelet(&mut self, host: &Host) -> Result<()> {
        const NONE: &str = "it has no container yet";
        self.container_problem.get_or_insert_with(|| NONE.to_owned());
        if self.journal_read.elapsed() >= JOURNAL_INTERVAL {
            self.journal_read = Instant::now();
            let log = kubelet::log_since(host, self.written).await;
            let reason = no_container::explain(self.component, &log)?;
            self.container_problem =
                Some(reason.map_or(NONE.to_owned(), |it| format!("{NONE} ({it})")));
        }
        Ok(())
    }

    /// Another program that holds `port`. The component's own predecessor will let go of it.
    fn port_owner(&self, host: &Host, port: u16) -> Option<Process> {
        let listeners = host.listeners().into_iter().filter(|it| it.address.port() == port);
        listeners.filter_map(|it| host.owner_of(&it)).find(|it| it.name != self.component.name())
    }

    fn failure(&self, code: i32, tail: &LogTail, port_owner: Option<(u16, Process)>) -> Failure {
        let name = self.component.name();
        let fix = match (port_owner, tail.advice()) {
            (Some((port, Process { id, name })), _) => {
                format!("port {port} is in use by {name} (process {id}); stop it")
            }
            (None, Some(advice)) => advice.to_owned(),
            (None, None) => format!(
                "correct its extraArgs, patches or image, or any hand edit of {}",
                self.component.manifest_path().display()
            ),
        };
        let message = format!("{name} exits with status {code}:{}", tail.quoted());
        Failure::new(Code::ComponentFailed, message).next_step(format!(
            "{fix}, and run this command again; the whole log is in /var/log/pods/kube-system_{name}-*"
        ))
    }
}

fn was_seen_since(container: &Container, moment: Timestamp) -> bool {
    let seen = container.pod_annotations.get("kubernetes.io/config.seen");
    seen.and_then(|text| text.parse::<Timestamp>().ok()).is_some_and(|seen| seen >= moment)
}
