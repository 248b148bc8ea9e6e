//! Waiting for a cluster to catch up.

use std::thread;
use std::time::{Duration, Instant};

/// Long enough for anything that will happen at all, even on a busy machine.
pub const TIMEOUT: Duration = Duration::from_secs(180);

/// Polls until `probe` succeeds. Its last error is shown if the time runs out.
#[track_caller]
pub fn eventually<T>(
    what: &str,
    timeout: Duration,
    mut probe: impl FnMut() -> Result<T, String>,
) -> T {
    let _timer = Timer::start(what);
    let deadline = Instant::now() + timeout;
    loop {
        match probe() {
            Ok(value) => return value,
            Err(seen) if Instant::now() > deadline => {
                panic!("waited {timeout:?} in vain until {what}; last seen: {seen}")
            }
            Err(_) => thread::sleep(Duration::from_millis(300)),
        }
    }
}

/// Prints what took long when it is dropped, so that `--nocapture` shows where the time goes.
pub(super) struct Timer(String, Instant);

impl Timer {
    pub(super) fn start(what: &str) -> Self {
        Self(what.replace('\n', " ").chars().take(160).collect(), Instant::now())
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        let seconds = self.1.elapsed().as_secs_f64();
        if seconds >= 3.0 {
            eprintln!("{seconds:5.1} s  {}", self.0);
        }
    }
}
