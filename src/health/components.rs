//! Watching this node's static Pods through their health endpoints and the container runtime.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::last_words::LastWords;
use super::{KubeletWatch, complaint, split_url};
use crate::cluster::{Http, Kubeconfig, Trust};
use crate::config::CriSocket;
use crate::error::{Code, Failure};
use crate::host::Host;
use crate::host::cri::{Container, ContainerState, Runtime};
use crate::static_pods::{self, Component};
use crate::wait::{Seen, Wait};

const RUNTIME_INTERVAL: Duration = Duration::from_millis(500);
const LOG_LINES: usize = 1000;
/// One crash can be a lost race. This many, with all it needs in place, are a fault.
const CRASHES_TOLERATED: usize = 2;

pub struct ComponentWatch<'a> {
    host: &'a Host,
    runtime: Runtime<'a>,
    kubelet: KubeletWatch<'a>,
    watched: Vec<Watched>,
    inspected: Instant,
}

struct Watched {
    component: Component,
    http: Http,
    path: String,
    /// Containers of a Pod that the kubelet saw before this are from an earlier manifest.
    written: Timestamp,
    /// Since when everything that this component needs has been healthy.
    unblocked: Option<Timestamp>,
    crashes: BTreeSet<String>,
    container: String,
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
        for &component in components {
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
                http,
                path: path.to_owned(),
                written: host.modified(component.manifest_path())?,
                unblocked: None,
                crashes: BTreeSet::new(),
                container: String::new(),
            });
        }
        let (runtime, kubelet) = (host.runtime(socket).await?, KubeletWatch::new(host));
        Ok(Self { host, runtime, kubelet, watched, inspected: Instant::now() })
    }

    pub async fn until_healthy(mut self, limit: impl Into<Duration>) -> Result<()> {
        let names: Vec<_> = self.watched.iter().map(|watched| watched.component.name()).collect();
        Wait::new(self.host.events(), names.join(", "), limit)
            .next_step("the components' logs are in /var/log/pods, the kubelet's in `journalctl -u kubelet`")
            .until(async || self.look().await)
            .await
    }

    /// Like a poll of [`Self::until_healthy`], but an answer from a predecessor does not count.
    pub async fn look_for_successor(&mut self) -> Result<Seen<()>> {
        let took_over = self.runs_current_manifests().await?;
        Ok(match self.look().await? {
            Seen::Ready(()) if !took_over => Seen::pending("the kubelet has not started it yet"),
            seen => seen,
        })
    }

    /// Whether each component runs, and only from the manifest that is there now.
    async fn runs_current_manifests(&self) -> Result<bool> {
        for watched in &self.watched {
            let mut running = self.runtime.static_pod_containers(watched.component.name()).await?;
            running.retain(|container| container.state == ContainerState::Running);
            if running.is_empty()
                || !running.iter().all(|container| was_seen_since(container, watched.written))
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// One poll. Fails once it is certain that a component will not come up.
    pub async fn look(&mut self) -> Result<Seen<()>> {
        self.kubelet.check().await?;
        let inspect = self.inspected.elapsed() >= RUNTIME_INTERVAL;
        if inspect {
            self.inspected = Instant::now();
        }
        let (mut first_complaint, mut blocked) = (None, false);
        for watched in &mut self.watched {
            watched.unblocked =
                (!blocked).then(|| watched.unblocked.unwrap_or_else(Timestamp::now));
            // While its storage or API server is down, a component's own endpoint says nothing new.
            let complaint = if blocked {
                Some(String::new())
            } else {
                complaint(&watched.http, &watched.path).await
            };
            let Some(complaint) = complaint else { continue };
            if inspect {
                watched.inspect(&self.runtime).await?;
            }
            let name = watched.component.name();
            first_complaint
                .get_or_insert_with(|| format!("{name}: {}{complaint}", watched.container));
            blocked |= matches!(watched.component, Component::Etcd | Component::ApiServer);
        }
        Ok(first_complaint.map_or(Seen::Ready(()), Seen::Pending))
    }
}

impl Watched {
    async fn inspect(&mut self, runtime: &Runtime<'_>) -> Result<()> {
        let containers = match runtime.static_pod_containers(self.component.name()).await {
            Ok(containers) => containers,
            // The runtime may be restarting; the deadline deals with one that stays away.
            Err(error) => {
                self.container = format!("{error:#}; ");
                return Ok(());
            }
        };
        self.container = match containers.first().map(|container| container.state) {
            None => "it has no container yet; ".to_owned(),
            Some(ContainerState::Exited { code }) => format!("its container exited with {code}; "),
            Some(_) => String::new(),
        };
        for container in
            containers.iter().filter(|container| was_seen_since(container, self.written))
        {
            let ContainerState::Exited { code: code @ 1.. } = container.state else { continue };
            let mut log = runtime.log_tail(container, LOG_LINES);
            let never_ran = log.is_empty() && !container.message.is_empty();
            log.extend(never_ran.then(|| container.message.clone()));
            let words = LastWords::of(&log);
            if never_ran || self.unblocked.is_some_and(|since| container.created >= since) {
                self.crashes.insert(container.id.clone());
            }
            if words.are_final || self.crashes.len() >= CRASHES_TOLERATED {
                return Err(self.failure(code, &words).into());
            }
        }
        Ok(())
    }

    fn failure(&self, code: i32, words: &LastWords) -> Failure {
        let name = self.component.name();
        Failure::new(
            Code::ComponentFailed,
            format!("{name} exits with status {code}:{}", words.quoted()),
        )
        .next_step(format!(
            "correct its extraArgs, patches or image, and run this command again; \
                 the whole log is in /var/log/pods/kube-system_{name}-*"
        ))
    }
}

fn was_seen_since(container: &Container, moment: Timestamp) -> bool {
    let seen = container.pod_annotations.get("kubernetes.io/config.seen");
    seen.and_then(|text| text.parse::<Timestamp>().ok()).is_some_and(|seen| seen >= moment)
}
