//! Cutting one run of a command short.

use std::time::Duration;

use serde_json::Value;

use crate::harness::Host;
use crate::harness::outcome::Outcome;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Means {
    Kill,
    Terminate,
    CtrlC,
    HangUp,
    PowerCut,
}

#[derive(Clone, Debug)]
pub enum Moment {
    AfterPhase(String),
    /// This long into a phase, or at its end if that comes first.
    InPhase(String, Duration),
    /// At the first line of detailed progress with this text.
    AtText(&'static str),
    /// At the line of detailed progress with this index.
    AtLine(usize),
}

#[derive(Clone, Debug)]
pub struct Interruption {
    pub moment: Moment,
    pub means: Means,
}

/// What became of a run that was to be cut short.
pub struct Run {
    /// Whether the command was still running at the moment.
    pub hit: bool,
    /// Null after a kill or a power cut.
    pub result: Value,
}

impl Run {
    pub fn succeeded(&self) -> bool {
        self.result["ok"] == true
    }
}

impl Means {
    /// Whether the command gets no chance to clean up.
    pub fn is_abrupt(self) -> bool {
        matches!(self, Self::Kill | Self::PowerCut)
    }
}

impl Interruption {
    /// Runs the command, cuts it short, and asserts that it ends as it should after these means.
    #[track_caller]
    pub fn interrupt(&self, host: &Host, command: &str) -> Run {
        let detail =
            if matches!(self.moment, Moment::AtText(_) | Moment::AtLine(_)) { 1 } else { 0 };
        let run = host.spawn_in_lockstep(&format!("exec {command} -o json -v {detail}"));
        let is_event = |line: &str, event: &str, phase: &str| {
            line.contains(&format!(r#""{event}""#))
                && line.contains(&format!(r#""phase":"{phase}""#))
        };
        let reached = match &self.moment {
            Moment::AfterPhase(phase) => {
                run.run_until(|line| is_event(line, "phase-finished", phase))
            }
            Moment::InPhase(phase, delay) => run
                .run_until(|line| is_event(line, "phase-started", phase))
                .map(|()| run.run_for(*delay, |line| is_event(line, "phase-finished", phase))),
            Moment::AtText(text) => run.run_until(|line| line.contains(text)),
            Moment::AtLine(index) => {
                let mut indices = 0..;
                run.run_until(|_| indices.next() == Some(*index))
            }
        };
        // Stopped, it cannot end between this proof that it runs and the cut.
        let hit = reached.is_ok() && host.run("pkill -STOP --oldest -x kubestrap").code == Some(0);
        if !hit {
            return Run { hit, result: document(&run.finish().succeeds()) };
        }
        let signal = |name| {
            run.job.signal(name);
            run.job.signal("CONT");
        };
        match self.means {
            Means::Kill => run.job.signal("KILL"),
            Means::Terminate => signal("TERM"),
            Means::CtrlC => signal("INT"),
            Means::HangUp => signal("HUP"),
            Means::PowerCut => {
                host.power_off();
                host.power_on();
            }
        }
        self.check_ending(run.finish())
    }

    #[track_caller]
    fn check_ending(&self, outcome: Outcome) -> Run {
        if self.means.is_abrupt() {
            assert!(
                !outcome.stdout.contains(r#""ok": false"#),
                "it failed before {self:?}: {outcome}"
            );
            // With its result printed, it had nothing left to do.
            let result: Value = serde_json::from_str(&outcome.stdout).unwrap_or_default();
            return Run { hit: result.is_null(), result };
        }
        let result = document(&outcome);
        let error = &result["error"];
        let is_graceful = match outcome.code {
            Some(0) => result["ok"] == true,
            Some(1) if self.means != Means::HangUp => {
                result["ok"] == false
                    && error["cause"] == "interrupted"
                    && matches!(
                        error["outcome"].as_str(),
                        Some("unchanged" | "rolled-back" | "half-done")
                    )
                    && error["nextStep"].is_string()
            }
            _ => false,
        };
        assert!(is_graceful, "no graceful end after {self:?}: {outcome}");
        Run { hit: true, result }
    }

    /// Moves a cut that came too late towards the start.
    pub fn advance(&mut self) {
        match &mut self.moment {
            Moment::AfterPhase(phase) | Moment::InPhase(phase, _) => {
                // A command that is held at a phase's first line cannot write its last, and end.
                self.moment = Moment::InPhase(phase.clone(), Duration::ZERO);
            }
            Moment::AtLine(index) => *index /= 2,
            Moment::AtText(_) => {}
        }
    }
}

#[track_caller]
pub fn document(outcome: &Outcome) -> Value {
    serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("no result from {outcome}"))
}
