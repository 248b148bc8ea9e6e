//! Picking the cause out of what a dead process logged.

use crate::report::text::quote_log;

pub const REMOVED_FROM_ETCD: &str = "permanently removed from the cluster";
/// Errors in the command line or the configuration: starting again cannot change them.
const FINAL: [&str; 15] = [
    REMOVED_FROM_ETCD,
    "unknown flag",
    "unknown shorthand flag",
    "bad flag syntax",
    "flag provided but not defined",
    "flag needs an argument",
    "invalid argument \"",
    "invalid value \"",
    "invalid boolean",
    "unrecognized feature gate",
    "failed to parse kubelet flag",
    "failed to load kubelet config",
    "failed to validate kubelet",
    "running with swap on",
    "cgroup v1",
];
/// What a log says of the machine, and what to do about it.
const OF_THE_MACHINE: [(&[&str], &str); 6] = [
    (&["containerd.sock: connect:"], "run `systemctl start containerd`"),
    (&["crio.sock: connect:"], "run `systemctl start crio`"),
    (
        &["no space left on device", "disk quota exceeded"],
        "free space on the disk that the log names",
    ),
    (
        &["read-only file system"],
        "mount the disk that the log names writable, or its volume if that is read-only",
    ),
    (&["input/output error"], "see `dmesg` for what is wrong with the disk"),
    (
        &[
            "no route to host",
            "network is unreachable",
            "i/o timeout",
            "deadline exceeded",
            "connection refused",
        ],
        "check that what it connects to runs, and the network and firewalls on the way there",
    ),
];
const SHOWN_LINES: usize = 8;

pub struct LogTail {
    /// Whether they show a fault that every later start will meet too.
    pub is_final: bool,
    pub lines: Vec<String>,
}

impl LogTail {
    pub fn of(log: &[String]) -> Self {
        // A usage text, whose lines are indented, often follows the error and buries it.
        let messages = log.iter().filter(|line| !line.starts_with(char::is_whitespace));
        // Go follows a panic's message with its stack frames.
        let messages = messages.take_while(|line| !line.starts_with("goroutine "));
        let messages: Vec<&String> = messages.filter(|line| !line.is_empty()).collect();
        let is_final =
            |line: &&&String| !is_routine(line) && FINAL.iter().any(|words| line.contains(words));
        let causes: Vec<&String> = messages.iter().filter(is_final).copied().collect();
        let chosen = if causes.is_empty() { &messages } else { &causes };
        let lines = chosen[chosen.len().saturating_sub(SHOWN_LINES)..].iter();
        let lines =
            lines.map(|line| line.split(",\"stacktrace\":").next().unwrap_or(line).to_owned());
        Self { is_final: !causes.is_empty(), lines: lines.collect() }
    }

    /// What to do, if the cause lies in the machine or the network and not in a setting.
    pub fn advice(&self) -> Option<&'static str> {
        let shows = |phrases: &[&str]| {
            self.lines.iter().rev().take(3).any(|line| phrases.iter().any(|it| line.contains(it)))
        };
        let found = OF_THE_MACHINE.iter().find(|(phrases, _)| !self.is_final && shows(phrases));
        found.map(|(_, advice)| *advice)
    }

    pub fn quoted(&self) -> String {
        quote_log(&self.lines)
    }

    /// The port that the process could not listen on because it was taken.
    pub fn taken_port(&self) -> Option<u16> {
        self.lines.iter().find_map(|line| {
            let (address, _) = line.split_once(": bind: address already in use")?;
            address.rsplit(':').next()?.parse().ok()
        })
    }
}

/// klog starts information and warnings with `I` or `W` and the date.
fn is_routine(line: &str) -> bool {
    matches!(line.as_bytes(), [b'I' | b'W', month, ..] if month.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(log: &str) -> LogTail {
        LogTail::of(&log.lines().map(str::to_owned).collect::<Vec<_>>())
    }

    #[test]
    fn a_bad_flag_is_found_above_the_usage_text() {
        let found =
            words("flag provided but not defined: -nope\nUsage:\n  --name 'default'\nMember:\n");
        assert!(found.is_final);
        assert_eq!(found.lines, ["flag provided but not defined: -nope"]);
    }

    #[test]
    fn a_panic_is_quoted_by_its_message_and_the_advice_fits_it() {
        let frames = "goroutine 1 [running]:\nmain.main()\n\t/src/main.go:1\n".repeat(20);
        for (message, advice) in [
            ("panic: write /var/lib/etcd/wal: no space left on device", "free space"),
            ("panic: open /var/lib/etcd/db: read-only file system", "writable"),
            ("F0101 10:00:20 Error creating leases: context deadline exceeded", "network"),
        ] {
            let found = words(&format!("{message}\n\n{frames}"));
            assert_eq!(found.lines, [message]);
            assert!(found.advice().unwrap().contains(advice));
        }
        assert_eq!(words("unknown flag: --x\nconnection refused").advice(), None);
    }

    #[test]
    fn a_quoted_line_is_unescaped_and_keeps_its_cause() {
        let line =
            format!(r#"err="failed to \"pull \\\"a\\\"{}: no such host\"""#, " x".repeat(900));
        let quoted = quote_log(&[&line]);
        assert!(quoted.starts_with("\n| err=\"failed to \"pull \"a\" x"), "{quoted}");
        assert!(quoted.ends_with("no such host\"\"") && quoted.len() < 720, "{quoted}");
    }

    #[test]
    fn a_warning_or_a_lost_connection_is_not_final() {
        let found =
            words("W0101 10:00:00 cgroup v1 is old\nF0101 10:00:20 context deadline exceeded");
        assert!(!found.is_final);
        assert_eq!(found.lines.len(), 2);
    }
}
