//! What a finished command printed, and assertions that show all of it when they fail.

use std::fmt;
use std::process::Output;

pub struct Outcome {
    command: String,
    /// `None` if a signal ended the command.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub(super) fn new(command: String, output: Output) -> Self {
        Self {
            command,
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit {code} from {self}");
        self
    }

    #[track_caller]
    pub fn stdout_has(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in stdout of {self}");
        self
    }

    #[track_caller]
    pub fn stderr_has(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in stderr of {self}");
        self
    }

    /// Asserts the exit code, and that the error, which ends standard error, contains `text`.
    #[track_caller]
    pub fn fails_with(self, code: i32, text: &str) -> Self {
        let error = self.stderr.lines().skip_while(|line| !line.starts_with("error: "));
        let error = error.collect::<Vec<_>>().join("\n");
        assert!(error.contains(text), "no error with {text:?} from {self}");
        self.exits(code)
    }

    /// Asserts how many `warning: ` lines mention `text`.
    #[track_caller]
    pub fn warns(self, times: usize, text: &str) -> Self {
        let warnings = self.stderr.lines().filter(|line| line.starts_with("warning: "));
        let seen = warnings.filter(|line| line.contains(text)).count();
        assert!(seen == times, "expected {times} warnings about {text:?} from {self}");
        self
    }

    /// The error and its next step.
    pub fn error(&self) -> &str {
        &self.stderr[self.stderr.rfind("\nerror: ").unwrap_or(0)..]
    }

    /// What `| tail -2` gives, which after `init` is a worker's join command.
    pub fn last_two_lines(&self) -> String {
        let lines: Vec<_> = self.stdout.lines().collect();
        lines[lines.len().saturating_sub(2)..].join("\n")
    }

    /// Standard output, trimmed, of a command that succeeded; for use with `eventually`.
    pub fn result(self) -> Result<String, String> {
        match self.code {
            Some(0) => Ok(self.stdout.trim().to_owned()),
            _ => Err(self.to_string()),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.code {
            Some(code) => writeln!(f, "`{}`, which exited {code}", self.command)?,
            None => writeln!(f, "`{}`, which was killed", self.command)?,
        }
        write!(f, "--- stdout\n{}--- stderr\n{}", self.stdout, self.stderr)
    }
}
