//! Planting faults, and hearing them named. The times are printed, and never asserted on.

use std::time::Instant;

use super::host::Host;
use super::outcome::Outcome;

impl Host<'_> {
    /// The command must end with `code`, and with an error and next step that have all these words.
    #[track_caller]
    pub fn verdict(&self, fault: &str, command: &str, code: i32, words: &[&str]) -> Outcome {
        let started = Instant::now();
        let mut outcome = self.run(command).stderr_has("next: ");
        assert!(!outcome.stderr.contains("gave up after 240s"), "it only timed out: {outcome}");
        for text in words {
            outcome = outcome.fails_with(code, text);
        }
        report(fault, started);
        outcome
    }

    /// Runs each command that `advice` has in backticks, as printed, and answers its question with yes.
    #[track_caller]
    pub fn follow(&self, advice: &str) {
        let quoted = advice.split('`').skip(1).step_by(2);
        let commands: Vec<_> = quoted
            .filter(|it| it.starts_with("kubestrap ") || it.starts_with("systemctl "))
            .collect();
        assert!(!commands.is_empty(), "no command in: {advice}");
        for command in commands {
            self.sh(&format!("{command} <<<y"));
        }
    }

    /// The command must say `words` and go on trying. It is then ended.
    #[track_caller]
    pub fn says_while_waiting(&self, fault: &str, command: &str, words: &str) {
        let (started, job) = (Instant::now(), self.spawn(command));
        assert!(
            job.line_with(words).is_some_and(|line| line.contains("waiting")),
            "{}",
            job.finish()
        );
        report(fault, started);
        job.signal("KILL");
        assert_eq!(job.finish().code, None);
    }

    /// Drops the incoming packets that this nftables expression matches.
    #[track_caller]
    pub fn drop_packets(&self, matching: &str) {
        let chain =
            "add table inet lab; add chain inet lab in { type filter hook input priority 0; }";
        self.sh(&format!("nft '{chain}; add rule inet lab in {matching} drop'"));
    }

    /// A second network card, `eth1`, that leads nowhere.
    #[track_caller]
    pub fn add_interface(&self, address: &str) {
        self.sh(&format!(
            "ip link add eth1 up type veth peer far; ip link set far up; ip address add {address}/24 dev eth1"
        ));
    }
}

fn report(fault: &str, started: Instant) {
    println!("named\t{fault}\t{:.1}", started.elapsed().as_secs_f64());
}
