mod convergence;
mod names;
mod renewal;
mod signing;

use jiff::{SignedDuration, Timestamp};

use super::Certificate;
use super::key::PrivateKey;
use crate::config::{Duration, KeyAlgorithm};

const DAY: Duration = Duration::from_hours(24);

fn new_key() -> PrivateKey {
    PrivateKey::generate(KeyAlgorithm::EcdsaP256).unwrap()
}

fn days_from_now(days: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_hours(24 * days)
}

fn first(pem: impl AsRef<[u8]>) -> Certificate {
    Certificate::parse_bundle(pem.as_ref()).unwrap().remove(0)
}

#[track_caller]
fn assert_fails<T>(result: anyhow::Result<T>, part: &str) {
    let message = format!("{:#}", result.err().expect("it succeeded"));
    assert!(message.contains(part), "{message}");
}
