//! A grace period for credentials that the cluster does not know: they may be new, but not for long.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::Instant;

use super::refusal;
use crate::io::wait::PollResult;
use crate::report::events::Events;

pub struct Grace {
    events: Events,
    /// `None` leaves it to the deadline of the wait.
    length: Option<Duration>,
    began: Option<Instant>,
}

impl Grace {
    pub fn new(events: &Events, length: Option<Duration>) -> Self {
        Self { events: events.clone(), length, began: None }
    }

    /// Says `problem` the first time, and fails with it once the grace is over.
    pub fn tolerate<T>(&mut self, problem: String, next_step: &str) -> Result<PollResult<T>> {
        let began = self.began.get_or_insert_with(|| {
            self.events.note(format!("{problem}; waiting in case it is new"));
            Instant::now()
        });
        if self.length.is_some_and(|length| began.elapsed() >= length) {
            bail!(refusal(problem, next_step));
        }
        Ok(PollResult::Pending(problem))
    }
}
