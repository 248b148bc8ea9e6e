use serde_json::Value;

use crate::sandbox::{Outcome, Sandbox};

/// The result document and the progress lines. Anything else on either stream fails the test.
fn parsed(outcome: &Outcome) -> (Value, Vec<Value>) {
    let lines = outcome.stderr.lines().map(|line| serde_json::from_str(line).expect(line));
    (serde_json::from_str(&outcome.stdout).unwrap(), lines.collect())
}

#[test]
fn a_run_gives_one_result_and_a_line_for_each_event() {
    let sandbox = Sandbox::with_cluster("controlPlaneEndpoint: api.test:6443");
    let outcome = sandbox
        .dry_run("-o json --token abcdef.aaaabbbbccccdddd")
        .succeeds()
        .never_shows("aaaabbbbccccdddd");
    let (result, lines) = parsed(&outcome);
    assert_eq!((&result["ok"], &result["dryRun"]), (&true.into(), &true.into()));
    assert_eq!(result["endpoint"], "api.test:6443");
    assert!(result["caCertHash"].as_str().unwrap().starts_with("sha256:"));
    assert!(result["token"].is_null() && result["workerJoinCommand"].is_null());
    assert!(
        result["warnings"].as_array().unwrap().iter().any(|warning| warning["code"] == "no-addons")
    );

    let phases_of = |event: &str| -> Vec<_> {
        lines.iter().filter(|line| line["event"] == event).map(|line| &line["phase"]).collect()
    };
    let listed: Vec<_> =
        result["phases"].as_array().unwrap().iter().map(|phase| &phase["name"]).collect();
    assert_eq!(listed[..2], ["preflight", "certs/ca"]);
    assert_eq!((phases_of("phase-started"), phases_of("phase-finished")), (listed.clone(), listed));
}

#[test]
fn failures_are_documents_too_with_stable_codes() {
    let sandbox = Sandbox::with_cluster("netwroking: {}");
    for (line, code) in [
        ("init --dry-run --config cluster.yaml -o json", "invalid-configuration"),
        ("init --dry-run --no-such-flag --output=json", "usage"),
        ("upgrade apply --dry-run -o json", "usage"),
    ] {
        let (result, lines) = parsed(&sandbox.run(line).exits(3));
        assert_eq!(
            (&result["ok"], &result["error"]["code"]),
            (&false.into(), &code.into()),
            "{line}"
        );
        assert_eq!(lines.last().unwrap()["event"], "error", "{line}");
    }
}

#[test]
fn another_format_is_refused() {
    Sandbox::with_cluster("").dry_run("-o yaml").exits(3).says("neither text nor json");
}

#[test]
fn the_result_does_not_depend_on_printing_the_join_command() {
    let outcome = Sandbox::with_cluster("").dry_run("-o json --skip-phases show-join-command");
    let (result, _) = parsed(&outcome.succeeds());
    assert!(result["node"].is_string() && result["caCertHash"].is_string(), "{result}");
}

#[test]
fn a_usage_error_names_the_whole_command_wherever_the_flag_stands() {
    let (result, _) = parsed(&Sandbox::new().run("upgrade -o json apply --bogus").exits(3));
    assert_eq!(result["command"], "upgrade apply");
}

#[test]
fn changed_tells_a_first_run_of_a_phase_from_a_second_and_from_a_dry_run() {
    let sandbox = Sandbox::with_cluster("");
    let directory = sandbox.path("pki");
    let changed = |flag: &str| {
        let line = format!("init phase certs ca --cert-dir {} -o json{flag}", directory.display());
        parsed(&sandbox.run(&line).succeeds()).0["changed"].clone()
    };
    assert_eq!([changed(" --dry-run"), changed(""), changed("")], [false, true, false]);
}
