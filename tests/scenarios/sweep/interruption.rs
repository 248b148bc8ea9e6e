//! The ways and moments at which a run is cut short.

use std::time::{Duration, Instant};
use std::{env, fmt, thread};

use fastrand::Rng;

use crate::harness::Host;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Means {
    Kill,
    CtrlC,
    PowerCut,
}

/// What the run is cut short after.
#[derive(Clone, Debug)]
enum Moment {
    Phase(String),
    Time(Duration),
    /// A line of progress with this text.
    Line(&'static str),
}

#[derive(Clone, Debug)]
pub struct Interruption {
    moment: Moment,
    means: Means,
}

/// What an undisturbed run looks like.
pub struct Baseline {
    phases: Vec<String>,
    length: Duration,
}

impl Baseline {
    #[track_caller]
    pub fn of(host: &Host, command: &str) -> Self {
        let started = Instant::now();
        let result = host.json(command);
        let phases = result["phases"].as_array().expect("phases").iter();
        let phases = phases.map(|phase| phase["name"].as_str().expect("a name").to_owned());
        Self { phases: phases.collect(), length: started.elapsed() }
    }

    /// With `LAB_SWEEP`, one at every phase boundary and `random` more. Otherwise `sample` of
    /// those, a power cut first. `LAB_SEED` chooses other moments.
    pub fn interruptions(&self, random: usize, sample: usize) -> Vec<Interruption> {
        let seed = env::var("LAB_SEED").map_or(1, |seed| seed.parse().expect("LAB_SEED"));
        let mut dice = Rng::with_seed(seed + self.phases.len() as u64);
        let mut ways = [Means::PowerCut, Means::Kill, Means::CtrlC].into_iter().cycle();
        let mut all = Vec::new();
        for means in ways.by_ref().take(random) {
            let moment = Moment::Time(self.length.mul_f64(dice.f64() * 0.8));
            all.push(Interruption { moment, means });
        }
        for (phase, means) in self.phases.iter().zip(ways) {
            all.push(Interruption { moment: Moment::Phase(phase.clone()), means });
        }
        if !is_full() {
            dice.shuffle(&mut all[1..]);
            all.truncate(sample);
        }
        all
    }
}

pub fn is_full() -> bool {
    env::var("LAB_SWEEP").is_ok()
}

impl Interruption {
    /// By a kill, and by a power cut.
    pub fn after_line(text: &'static str) -> [Self; 2] {
        [Means::PowerCut, Means::Kill].map(|means| Self { moment: Moment::Line(text), means })
    }

    /// Runs the command and cuts it short. Returns false if it was quicker, and succeeded.
    #[track_caller]
    pub fn interrupt(&self, host: &Host, command: &str) -> bool {
        let line = format!("exec {command} -o json");
        let held_after = |is_last: &dyn Fn(&str) -> bool, flags: &str| {
            let run = host.spawn_in_lockstep(&format!("{line} {flags}"));
            run.run_until(is_last)
                .unwrap_or_else(|all| panic!("`{line}` ended before {self}: {all}"));
            self.apply(host, |signal| run.job.signal(signal));
            run.finish()
        };
        let outcome = match &self.moment {
            Moment::Phase(phase) => {
                let name = format!(r#""phase":"{phase}""#);
                held_after(&|line| line.contains(r#""phase-finished""#) && line.contains(&name), "")
            }
            Moment::Line(text) => held_after(&|line| line.contains(text), "-v 1"),
            Moment::Time(delay) => {
                let job = host.spawn(&line);
                thread::sleep(*delay);
                self.apply(host, |signal| job.signal(signal));
                job.finish()
            }
        };
        assert!(!outcome.stdout.contains(r#""ok": false"#), "it failed before {self}: {outcome}");
        outcome.code != Some(0)
    }

    fn apply(&self, host: &Host, signal: impl Fn(&str)) {
        match self.means {
            Means::Kill => signal("KILL"),
            Means::CtrlC => signal("INT"),
            Means::PowerCut => {
                // Reaching the switch takes longer than some commands do.
                host.sh("pkill -STOP -x kubestrap || true");
                host.power_off();
                host.power_on();
            }
        }
    }
}

impl fmt::Display for Interruption {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.moment {
            Moment::Phase(phase) => write!(out, "{:?} after phase {phase}", self.means),
            Moment::Time(delay) => write!(out, "{:?} after {delay:.2?}", self.means),
            Moment::Line(text) => write!(out, "{:?} after {text:?}", self.means),
        }
    }
}
