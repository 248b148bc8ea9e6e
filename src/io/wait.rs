//! The one way to wait: quick polls under a deadline, always saying what was last seen.

use std::fmt::Display;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, timeout};

use crate::report::error::{Code, Failure};
use crate::report::events::{Event, Events};

const FIRST_INTERVAL: Duration = Duration::from_millis(50);
const COSTLY_INTERVAL: Duration = Duration::from_millis(200);
const LONGEST_INTERVAL: Duration = Duration::from_secs(1);
/// Even with no time left, a poll gets long enough to see something.
const SHORTEST_POLL: Duration = Duration::from_secs(1);

/// The result of one poll. An `Err` beside it means that waiting longer cannot help.
pub enum PollResult<T> {
    Ready(T),
    Pending(String),
}

impl<T> PollResult<T> {
    /// For a call whose failures pass.
    pub fn retry_on_error(result: Result<T>) -> Self {
        result.map_or_else(|error| Self::Pending(format!("{error:#}")), Self::Ready)
    }

    pub fn ready_if(is_ready: bool, what_was_seen: impl Display) -> Self
    where
        T: Default,
    {
        if is_ready { Self::Ready(T::default()) } else { Self::pending(what_was_seen) }
    }

    pub fn pending(what_was_seen: impl Display) -> Self {
        Self::Pending(what_was_seen.to_string())
    }
}

pub struct Wait {
    events: Events,
    what: String,
    limit: Duration,
    shortest_pause: Duration,
    next_step: Option<String>,
}

impl Wait {
    /// `what` completes the sentence "waiting for ...".
    pub fn new(events: &Events, what: impl Display, limit: impl Into<Duration>) -> Self {
        Self {
            events: events.clone(),
            what: what.to_string(),
            limit: limit.into(),
            shortest_pause: FIRST_INTERVAL,
            next_step: None,
        }
    }

    /// What to tell the user if the time runs out.
    pub fn next_step(mut self, step: impl Display) -> Self {
        self.next_step = Some(step.to_string());
        self
    }

    /// For a poll that costs so much that it would slow down what it waits for.
    pub fn with_costly_polls(mut self) -> Self {
        self.shortest_pause = COSTLY_INTERVAL;
        self
    }

    pub async fn until<T>(self, poll: impl AsyncFnMut() -> Result<PollResult<T>>) -> Result<T> {
        self.events.interrupt().or_cancel(self.poll_until_deadline(poll)).await
    }

    /// For something that may fail soon after it first looks well: it has to stay ready for `period`.
    pub async fn until_stable(
        self,
        period: Duration,
        mut poll: impl AsyncFnMut() -> Result<PollResult<()>>,
    ) -> Result<()> {
        let mut ready_since = None;
        self.until(async || match poll().await? {
            PollResult::Ready(()) => {
                let is_stable = ready_since.get_or_insert_with(Instant::now).elapsed() >= period;
                Ok(PollResult::ready_if(is_stable, "it has just started"))
            }
            pending => {
                ready_since = None;
                Ok(pending)
            }
        })
        .await
    }

    /// For the effect of a change. A dry run has made none, and so does not wait.
    pub async fn until_in_effect(
        self,
        poll: impl AsyncFnMut() -> Result<PollResult<()>>,
    ) -> Result<()> {
        if self.events.changes().is_dry_run() { Ok(()) } else { self.until(poll).await }
    }

    async fn poll_until_deadline<T>(
        &self,
        mut poll: impl AsyncFnMut() -> Result<PollResult<T>>,
    ) -> Result<T> {
        let started = Instant::now();
        let left = || self.limit.saturating_sub(started.elapsed());
        let mut last_seen = "no answer".to_owned();
        loop {
            match timeout(left().max(SHORTEST_POLL), poll()).await.ok().transpose()? {
                Some(PollResult::Ready(value)) => return Ok(value),
                Some(PollResult::Pending(seen)) => last_seen = seen,
                None => {}
            }
            if left().is_zero() {
                return Err(self.timed_out(&last_seen).into());
            }
            let elapsed = started.elapsed();
            self.events.emit(Event::Waiting {
                what: self.what.clone(),
                seen: last_seen.clone(),
                elapsed,
            });
            // Polling slows as a wait grows, so it never adds more than a fiftieth to it.
            sleep((elapsed / 50).clamp(self.shortest_pause, LONGEST_INTERVAL).min(left())).await;
        }
    }

    fn timed_out(&self, last_seen: &str) -> Failure {
        let (seconds, what) = (self.limit.as_secs_f64(), &self.what);
        let message = format!("gave up after {seconds}s waiting for {what}: {last_seen}");
        let failure = Failure::new(Code::Timeout, message);
        match &self.next_step {
            Some(step) => failure.next_step(step),
            None => failure,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::events::Recorder;

    fn wait(milliseconds: u64) -> Wait {
        Wait::new(&Recorder::start().0, "the door", Duration::from_millis(milliseconds))
    }

    #[tokio::test]
    async fn a_timeout_says_what_was_last_seen() {
        let result: Result<()> =
            wait(60).until(async || Ok(PollResult::pending("still shut"))).await;
        let message = result.unwrap_err().to_string();
        assert_eq!(message, "gave up after 0.06s waiting for the door: still shut");
    }

    #[tokio::test]
    async fn a_look_that_hangs_does_not_outlast_the_deadline() {
        let result: Result<()> = wait(10).until(async || std::future::pending().await).await;
        assert!(result.unwrap_err().to_string().ends_with("no answer"));
    }

    #[tokio::test]
    async fn an_error_ends_the_wait_at_the_first_look() {
        let mut looks = 0;
        let poll = async || -> Result<PollResult<()>> {
            looks += 1;
            anyhow::bail!("bricked up")
        };
        assert_eq!(wait(60_000).until(poll).await.unwrap_err().to_string(), "bricked up");
        assert_eq!(looks, 1);
    }
}
