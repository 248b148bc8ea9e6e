//! Asking `doctor`.

use super::{Host, TIMEOUT, eventually};

impl Host<'_> {
    /// Each finding as `Check: message; next step`. The exit code must agree with them.
    #[track_caller]
    pub fn findings(&self) -> Vec<String> {
        let outcome = self.run("kubestrap doctor -o json");
        let result: serde_json::Value = serde_json::from_str(&outcome.stdout).expect("JSON");
        let findings =
            result["findings"].as_array().unwrap_or_else(|| panic!("no findings from {outcome}"));
        let text = |finding: &serde_json::Value, field: &str| {
            finding[field].as_str().expect("text").to_owned()
        };
        let lines = findings
            .iter()
            .map(|it| {
                format!("{}: {}; {}", text(it, "check"), text(it, "message"), text(it, "nextStep"))
            })
            .collect();
        outcome.exits(findings.iter().any(|it| it["severity"] == "failure").into());
        lines
    }

    /// A Node's state, and a mirror Pod's, follow a moment after the fact.
    #[track_caller]
    pub fn await_doctor_ok(&self) {
        eventually("doctor finds nothing", TIMEOUT, || match &self.findings()[..] {
            [] => Ok(()),
            findings => Err(findings.join("\n")),
        });
    }

    #[track_caller]
    pub fn assert_nothing_unfinished(&self) {
        let findings = self.findings();
        assert!(!findings.iter().any(|it| it.starts_with("Unfinished")), "{findings:#?}");
    }

    /// Does what the finding with all these words advises, which must end it.
    #[track_caller]
    pub fn follow_finding(&self, words: &[&str]) {
        let find =
            || self.findings().into_iter().find(|it| words.iter().all(|word| it.contains(word)));
        let finding =
            find().unwrap_or_else(|| panic!("no finding with {words:?} in {:#?}", self.findings()));
        // What follows a comma is another way out.
        self.follow(finding.split("`, or ").next().unwrap_or(&finding));
        assert_eq!(find(), None);
    }

    /// For each list of words, one finding must have them all.
    #[track_caller]
    pub fn assert_findings(&self, expected: &[&[&str]]) {
        let findings = self.findings();
        for words in expected {
            let is_found =
                findings.iter().any(|finding| words.iter().all(|word| finding.contains(word)));
            assert!(
                is_found,
                "no finding with {words:?} on {}:\n{}",
                self.name(),
                findings.join("\n")
            );
        }
    }
}
