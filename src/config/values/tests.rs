use std::fmt::{Debug, Display};
use std::str::FromStr;

use super::*;
use crate::config::seeded::Random;

fn printed<T: FromStr<Err: Debug> + Display>(text: &str) -> String {
    text.parse::<T>().unwrap().to_string()
}

fn refused<T: FromStr<Err: Display> + Debug>(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|text| text.parse::<T>().expect_err(text).to_string()).collect()
}

#[test]
fn durations_print_as_go_does() {
    for (text, go) in [
        ("90d", "2160h0m0s"),
        ("1.5h", "1h30m0s"),
        ("0", "0s"),
        ("90s", "1m30s"),
        (".5s", "500ms"),
        ("1d1ns", "24h0m0.000000001s"),
        ("1500ns", "1.5µs"),
        ("10s", "10s"),
        ("100ms", "100ms"),
    ] {
        assert_eq!(printed::<Duration>(text), go);
    }
    refused::<Duration>(&[
        "",
        "5",
        "h",
        ".s",
        "1..2s",
        "-1h",
        "1y",
        "1h 2m",
        "3000000h",
        &format!("{}d", "9".repeat(60)),
    ]);
}

#[test]
fn endpoints_bracket_ipv6_in_urls() {
    for (text, url) in [
        ("2001:db8::1", "https://[2001:db8::1]:6443"),
        ("[2001:db8::1]", "https://[2001:db8::1]:6443"),
        ("[2001:db8::1]:443", "https://[2001:db8::1]:443"),
        ("API.example.com", "https://api.example.com:6443"),
        ("https://192.0.2.1:8443/", "https://192.0.2.1:8443"),
    ] {
        assert_eq!(text.parse::<Endpoint>().unwrap().url(), url);
    }
    refused::<Endpoint>(&[
        "",
        ":6443",
        "a:0",
        "a:65536",
        "a:",
        "a_b",
        "192.0.2.300",
        "http://a",
        "a/b",
        "[a]:1",
        "[::1",
    ]);
}

#[test]
fn secrets_stay_out_of_errors_and_debug_output() {
    let errors = refused::<Token>(&[
        "Abcdef.5ecret5ecret5ecr",
        "5ecret5ecret5ecr.abcdef",
        "5ecret",
        "abcdef.5ecret",
        "abcdef.5ecret-ecret5ecr",
    ]);
    assert!(errors[0].contains("id has an upper-case letter"));
    assert!(errors.iter().all(|error| !error.contains("5ecret")));
    let token: Token = "abcdef.5ecret5ecret5ecr".parse().unwrap();
    assert_eq!(format!("{token:?}"), "Token(abcdef.<hidden>)");
    let key: CertificateKey = "AB".repeat(32).parse().unwrap();
    assert_eq!(key.reveal(), "ab".repeat(32));
    assert_eq!(format!("{key:?}"), "CertificateKey(<hidden>)");
    assert!(!refused::<CertificateKey>(&["5ec4e7"])[0].contains("5ec4e7"));
}

#[test]
fn other_values_are_read_into_their_usual_form() {
    assert_eq!(
        printed::<CaPin>(&format!("SHA256:{}", "AB".repeat(32))),
        format!("sha256:{}", "ab".repeat(32))
    );
    assert_eq!(printed::<CriSocket>("/run/crio/crio.sock"), "unix:///run/crio/crio.sock");
    assert_eq!(printed::<Subnets>("fd00::/56, 10.0.0.0/8"), "fd00::/56,10.0.0.0/8");
    assert_eq!(printed::<VersionRequest>("stable-1.34"), "stable-1.34");
    assert_eq!(
        "a=1,2,b=x=y".parse(),
        Ok(ExtraArgs(vec![Arg::new("a", "1,2"), Arg::new("b", "x=y")]))
    );
    refused::<CriSocket>(&["unix://run/x.sock", "tcp://a:1"]);
    refused::<Subnets>(&["10.0.0.0", "10.0.0.0/8,11.0.0.0/8"]);
    refused::<VersionRequest>(&["1.34", "stable-", "stable-../x"]);
}

#[test]
fn whatever_parses_prints_text_that_parses_to_the_same_value() {
    fn holds<T: FromStr + Display + PartialEq + Debug>(pieces: &[&str]) {
        let mut random = Random::default();
        let parsed: Vec<T> =
            (0..20_000).filter_map(|_| random.text(pieces, 7).parse().ok()).collect();
        assert!(parsed.len() > 20);
        for value in parsed {
            assert_eq!(value.to_string().parse::<T>().ok(), Some(value));
        }
    }
    holds::<Duration>(&[
        "0",
        "1",
        "999",
        "123456789",
        ".",
        "h",
        "m",
        "s",
        "ms",
        "µs",
        "ns",
        "d",
        "-",
        "é",
    ]);
    holds::<Endpoint>(&[
        "[",
        "]",
        ":",
        "::",
        "1",
        "6443",
        "a",
        "B",
        ".",
        "-",
        "192.0.2.1",
        "https://",
        "é",
    ]);
    holds::<VersionRequest>(&["v", "1.", "34.", "0", "1.34.3", "-", "rc", "+", "stable", "é"]);
}
