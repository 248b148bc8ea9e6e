mod layers;
mod mistakes;
mod reading;
mod versions;

use serde_json::json;

use super::*;
use crate::config::release::{FeatureGate, Version};

const TOKEN: &str = "abcdef.0123456789abcdef";
const BY_TOKEN: &str = "discovery: {bootstrapToken: {token: abcdef.0123456789abcdef, apiServerEndpoint: 'api:6443', unsafeSkipCAVerification: true}}";
const EVERY_FIELD: &str = include_str!("every-field.yaml");

/// The body starts on line 3.
fn document(kind: Kind, body: &str) -> String {
    format!("apiVersion: {}\nkind: {kind}\n{body}\n", kind.api_version())
}

fn file(text: &str) -> Sources {
    Sources::new().file("c.yaml", text.as_bytes()).clone()
}

fn one(kind: Kind, body: &str) -> Sources {
    file(&document(kind, body))
}

fn lines(problems: &[Problem]) -> Vec<String> {
    problems.iter().map(Problem::to_string).collect()
}

fn errors(sources: &Sources) -> Vec<String> {
    lines(&sources.validate_all().unwrap_err().0)
}

fn quiet<T>(loaded: Result<Loaded<T>, Problems>) -> T {
    let loaded = loaded.unwrap();
    assert_eq!(loaded.warnings, []);
    loaded.value
}

#[track_caller]
fn assert_only(found: &[String], expected: &str) {
    assert!(
        matches!(found, [only] if only.contains(expected)),
        "wanted {expected:?}, found {found:#?}"
    );
}
