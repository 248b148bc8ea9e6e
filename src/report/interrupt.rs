//! Signals. A hang-up is ignored. SIGINT and SIGTERM become an error at the next safe point, so
//! the code that cleans up after a failure also cleans up after them.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, Signal};

use crate::report::error::{Code, Failure, Report};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Interrupt {
    /// The number of the signal, or 0.
    received: Arc<AtomicUsize>,
    noticed: Cell<Option<Instant>>,
    /// How long the work in hand may go on after a signal.
    grace: Cell<Duration>,
    /// Set once a signal has become an error. Waits after that belong to the clean-up.
    is_delivered: Cell<bool>,
}

/// Restores the previous grace period when it is dropped.
#[must_use]
pub struct Deferral(Rc<Interrupt>, Duration);

impl Drop for Deferral {
    fn drop(&mut self) {
        self.0.grace.set(self.1);
    }
}

impl Interrupt {
    /// Until this is called, signals end the process. A second signal does no more than the first,
    /// because `timeout` and `sudo` send theirs twice.
    pub fn listen(&self) -> Result<()> {
        for signal in [Signal::SIGINT, Signal::SIGTERM] {
            signal_hook::flag::register_usize(
                signal as i32,
                self.received.clone(),
                signal as usize,
            )
            .with_context(|| format!("cannot handle {signal}"))?;
        }
        // The handler covers this process, and the mask is what its children inherit.
        signal_hook::flag::register(Signal::SIGHUP as i32, Arc::default())
            .context("cannot handle SIGHUP")?;
        SigSet::from(Signal::SIGHUP).thread_block().context("cannot block SIGHUP")
    }

    pub fn is_received(&self) -> bool {
        self.received.load(Ordering::Relaxed) != 0
    }

    /// Blames the signal if one has cut a wait short. Code that can do without that wait's answer
    /// may have gone on regardless, or have reported something else.
    pub fn attribute(&self, result: Result<()>) -> Result<()> {
        let is_named = result.as_ref().is_err_and(|it| Report::from(it).cause == Code::Interrupted);
        if self.is_delivered.get() && !is_named { Err(self.deliver().into()) } else { result }
    }

    /// For a point between two steps.
    pub fn check(&self) -> Result<(), Failure> {
        if self.is_received() && self.grace.get() != Duration::MAX {
            return Err(self.deliver());
        }
        Ok(())
    }

    /// Gives the work in hand this long to finish after a signal.
    pub fn defer_for(self: &Rc<Self>, grace: Duration) -> Deferral {
        Deferral(self.clone(), self.grace.replace(grace.max(self.grace.get())))
    }

    /// For work that must not be cut short.
    pub fn defer(self: &Rc<Self>) -> Deferral {
        self.defer_for(Duration::MAX)
    }

    /// Drops `work` when a signal is due.
    pub async fn or_cancel<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let due = async {
            while !self.is_due() {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        };
        tokio::select! {
            biased;
            () = due => Err(self.deliver().into()),
            result = work => result,
        }
    }

    fn is_due(&self) -> bool {
        if !self.is_received() || self.is_delivered.get() {
            return false;
        }
        let noticed = self.noticed.get().unwrap_or_else(Instant::now);
        self.noticed.set(Some(noticed));
        noticed.elapsed() >= self.grace.get()
    }

    fn deliver(&self) -> Failure {
        self.is_delivered.set(true);
        let is_ctrl_c = self.received.load(Ordering::Relaxed) == Signal::SIGINT as usize;
        let signal = if is_ctrl_c { Signal::SIGINT } else { Signal::SIGTERM };
        Failure::new(Code::Interrupted, format!("interrupted by {signal}"))
    }

    #[cfg(test)]
    pub fn simulate_sigterm(&self) {
        self.received.store(Signal::SIGTERM as usize, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_sigterm() -> Rc<Interrupt> {
        let interrupt = Rc::new(Interrupt::default());
        interrupt.simulate_sigterm();
        interrupt
    }

    #[tokio::test]
    async fn a_signal_ends_one_wait_and_spares_those_of_the_clean_up() {
        let interrupt = after_sigterm();
        let error = interrupt.or_cancel::<()>(std::future::pending()).await.unwrap_err();
        assert_eq!(error.to_string(), "interrupted by SIGTERM");
        assert!(interrupt.or_cancel(async { Ok(()) }).await.is_ok());
        assert!(interrupt.check().is_err(), "no further step begins");
    }

    #[tokio::test]
    async fn deferred_work_finishes_and_the_signal_is_not_lost() {
        let interrupt = after_sigterm();
        let deferral = interrupt.defer();
        drop(interrupt.defer_for(Duration::ZERO));
        assert!(interrupt.or_cancel(async { Ok(()) }).await.is_ok() && interrupt.check().is_ok());
        drop(deferral);
        assert!(interrupt.check().is_err());
    }
}
