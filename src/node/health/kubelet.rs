//! Watching the kubelet's unit and its health endpoint.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::log_tail::LogTail;
use super::{health_error, quick_health_error, split_url};
use crate::components::kubelet;
use crate::io::host::Host;
use crate::io::kube::{Http, Trust};
use crate::io::wait::{PollResult, Wait};
use crate::report::error::{Code, Failure};

/// Asking systemd starts a process, which is too much for every poll.
const UNIT_INTERVAL: Duration = Duration::from_secs(1);
/// Longer than the pause before systemd restarts the packaged unit.
const LONGEST_STOP: Duration = Duration::from_secs(12);
const PROVING_TIME: Duration = Duration::from_secs(3);
const LOG_LINES: usize = 400;

pub struct KubeletWatch<'a> {
    host: &'a Host,
    asked: Instant,
    stopped_since: Option<Instant>,
    failed_starts: BTreeSet<String>,
}

impl<'a> KubeletWatch<'a> {
    pub fn new(host: &'a Host) -> Self {
        Self { host, asked: Instant::now(), stopped_since: None, failed_starts: BTreeSet::new() }
    }

    /// Fails once it is certain that the kubelet will not run. For every poll of any wait that
    /// depends on the kubelet.
    pub async fn check(&mut self) -> Result<()> {
        if self.asked.elapsed() < UNIT_INTERVAL {
            return Ok(());
        }
        self.asked = Instant::now();
        let state = self.host.service_state(kubelet::UNIT).await?;
        let is_stopped = state.as_ref().is_some_and(|state| !state.running && !state.failed);
        self.stopped_since = is_stopped.then(|| self.stopped_since.unwrap_or(self.asked));
        if self.stopped_since.is_some_and(|since| since.elapsed() >= LONGEST_STOP) {
            bail!(
                Failure::new(Code::KubeletFailed, "the kubelet is stopped")
                    .next_step("run `systemctl start kubelet`, and then this command again")
            );
        }
        let Some(state) = state.filter(|state| state.failed) else { return Ok(()) };
        self.failed_starts.insert(state.invocation.clone());
        let tail =
            LogTail::of(&self.host.service_log(&state, Timestamp::UNIX_EPOCH, LOG_LINES).await);
        // A kubelet does sometimes lose a race at its first start and come up at its second.
        if !tail.is_final && self.failed_starts.len() < 2 {
            return Ok(());
        }
        let advice = tail
            .advice()
            .unwrap_or("correct kubeletExtraArgs, the KubeletConfiguration or the host");
        let message = format!("the kubelet exits at start:{}", tail.quoted());
        bail!(Failure::new(Code::KubeletFailed, message).next_step(format!(
            "{advice}, and run this command again; `journalctl -u kubelet` has the whole log"
        )))
    }

    /// What is wrong with the kubelet right now, if anything.
    pub async fn fault(&self) -> Result<Option<String>> {
        Ok(match self.host.service_state(kubelet::UNIT).await? {
            Some(state) if state.failed => {
                let log = self.host.service_log(&state, Timestamp::UNIX_EPOCH, LOG_LINES).await;
                Some(format!("the kubelet exits at start:{}", LogTail::of(&log).quoted()))
            }
            Some(state) if !state.running => Some("the kubelet is stopped".to_owned()),
            _ => {
                let Some(url) = kubelet::health_url(self.host)? else { return Ok(None) };
                let (server, path) = split_url(&url);
                let error = quick_health_error(&Http::new(server, Trust::Anyone)?, path).await;
                error.map(|it| format!("the kubelet is not healthy: {it}"))
            }
        })
    }

    /// A kubelet answers before it has tried all its settings, and may exit after that. And if a
    /// manifest changes while it first sets up that Pod's volumes, it waits two minutes for them.
    pub async fn until_proven(&mut self, limit: Duration) -> Result<()> {
        self.until_healthy(limit).await?;
        let wait = Wait::new(self.host.events(), "the kubelet to keep running", limit);
        let poll = async || {
            self.check().await?;
            Ok(self.fault().await?.map_or(PollResult::Ready(()), PollResult::Pending))
        };
        wait.until_stable(PROVING_TIME, poll).await
    }

    pub async fn until_healthy(&mut self, limit: impl Into<Duration>) -> Result<()> {
        let events = self.host.events();
        let Some(url) = kubelet::health_url(self.host)? else {
            events.detail("the kubelet's health endpoint is switched off");
            return Ok(());
        };
        let (server, path) = split_url(&url);
        let http = Http::new(server, Trust::Anyone)?;
        let wait = Wait::new(events, "the kubelet", limit).next_step("see `journalctl -u kubelet`");
        wait.until(async || {
            self.check().await?;
            Ok(health_error(&http, path).await.map_or(PollResult::Ready(()), PollResult::Pending))
        })
        .await
    }
}
