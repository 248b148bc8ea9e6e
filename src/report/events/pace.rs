//! Which of a wait's many polls deserve a line in a log.

use std::cell::RefCell;
use std::time::{Duration, Instant};

/// A wait shorter than this is not worth a line.
const QUIET: Duration = Duration::from_secs(2);
/// A wait that sees nothing new still shows that it is alive this often.
const REMINDER: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Pace(RefCell<Option<(Instant, String)>>);

impl Pace {
    pub fn is_due(&self, seen: &str, elapsed: Duration) -> bool {
        let mut last = self.0.borrow_mut();
        let rested = last.as_ref().is_none_or(|(when, said)| {
            when.elapsed() >= if said == seen { REMINDER } else { QUIET }
        });
        let is_due = rested && elapsed >= QUIET;
        if is_due {
            *last = Some((Instant::now(), seen.to_owned()));
        }
        is_due
    }
}
