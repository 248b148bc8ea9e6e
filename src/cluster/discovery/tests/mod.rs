mod server;

use std::fs;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use super::*;
use crate::config::{Token, TokenDiscovery};
use crate::io::kube::{Cluster, PUBLIC};
use crate::report::error::Report;
use crate::report::events::Recorder;
use server::{Ca, Server, ca_valid_from};

const SECRET: &str = "0123456789abcdef";
const INNER_SERVER: &str = "https://api.test:6443";
const PATIENT: Duration = Duration::from_secs(60);

fn token() -> Token {
    format!("abcdef.{SECRET}").parse().unwrap()
}

fn new_ca() -> Ca {
    ca_valid_from(2000)
}

fn info(ca: &Ca, server: &str, signer: Option<Token>) -> (u16, String) {
    let text = Kubeconfig::cluster_info(server, ca.pem().as_bytes()).to_yaml().unwrap();
    let mut map = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"kubeconfig": text}});
    if let Some(token) = signer {
        map["data"]["jws-kubeconfig-abcdef"] = signature::sign(&token, &text).into();
    }
    (200, map.to_string())
}

fn signed(ca: &Ca) -> (u16, String) {
    info(ca, INNER_SERVER, Some(token()))
}

fn status(code: u16) -> (u16, String) {
    (code, String::new())
}

/// The outcome and everything that was said.
async fn join(
    server: &Server,
    pinned: Option<&Ca>,
    grace: Option<Duration>,
    timeout: Duration,
) -> (Result<Kubeconfig>, String) {
    let pin = |ca: &Ca| Certificate::parse_bundle(ca.pem().as_bytes()).unwrap()[0].pin();
    let settings = TokenDiscovery {
        token: token(),
        api_server_endpoint: server.address.to_string().parse().unwrap(),
        ca_cert_hashes: pinned.map(pin).into_iter().collect(),
        unsafe_skip_ca_verification: pinned.is_none(),
    };
    let (events, said) = Recorder::start();
    let grace = Grace::new(&events, grace);
    (by_token::discover(&events, &settings, &token(), timeout, grace).await, said.text())
}

#[track_caller]
fn assert_fails(result: Result<Kubeconfig>, code: Code, part: &str) {
    let report = Report::from(&result.err().expect("it succeeded"));
    assert!(report.code == code && report.message.contains(part), "{report:?}");
    assert!(report.next_step.is_some() && !format!("{report:?}").contains(SECRET), "{report:?}");
}

#[tokio::test]
async fn a_join_waits_for_init_then_uses_the_published_server_having_sent_no_credential() {
    let ca = new_ca();
    let unsigned = info(&ca, INNER_SERVER, None);
    let script = vec![status(403), status(404), unsigned.clone(), unsigned, signed(&ca)];
    let server = Server::start(&ca, script);
    let (found, said) = join(&server, Some(&ca), Some(PATIENT), PATIENT).await;
    let found = found.unwrap();
    assert_eq!(found.server().unwrap(), INNER_SERVER);
    assert_eq!(found.ca().unwrap().unwrap(), ca.pem().as_bytes());
    assert!(found.to_yaml().unwrap().contains(SECRET));
    assert_eq!(said.matches("Note(").count(), 1);
    assert!(said.contains("unknown or expired") && !said.contains(SECRET));
    let requests: Vec<_> = server.requests.try_iter().collect();
    assert_eq!(requests.len(), 6);
    assert!(!requests.concat().contains("authorization") && !requests.concat().contains(SECRET));
}

#[tokio::test]
async fn what_waiting_cannot_fix_fails_at_the_first_answer() {
    let (ca, future) = (new_ca(), ca_valid_from(4000));
    let other_secret = Some("abcdef.ffffffffffffffff".parse().unwrap());
    for (answer, pinned, part) in [
        (signed(&new_ca()), &ca, "does not match"),
        (info(&new_ca(), INNER_SERVER, None), &ca, "does not match"),
        (info(&ca, INNER_SERVER, other_secret), &ca, "signature"),
        (signed(&future), &future, "clock"),
        (status(401), &ca, "anonymous"),
        ((200, "<html>".to_owned()), &ca, "no ConfigMap"),
        ((200, " ".repeat(5 << 20)), &ca, "size limit"),
    ] {
        let server = Server::start(&ca, vec![answer]);
        assert_fails(join(&server, Some(pinned), None, PATIENT).await.0, Code::Discovery, part);
        assert_eq!(server.requests.try_iter().count(), 1, "{part}");
    }
}

#[tokio::test]
async fn an_alias_bomb_in_cluster_info_is_refused_at_the_first_answer() {
    let levels: String = (1..40).map(|n| format!("- &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let body = json!({"data": {"kubeconfig": format!("- &a0 x\n{levels}")}});
    let ca = new_ca();
    let server = Server::start(&ca, vec![(200, body.to_string())]);
    let error = join(&server, Some(&ca), None, PATIENT).await.0.err().unwrap();
    assert!(format!("{error:#}").contains("limit of 200000 values"), "{error:#}");
    assert_eq!(server.requests.try_iter().count(), 1);
}

#[tokio::test]
async fn the_pinned_ca_has_to_vouch_for_the_server_and_for_its_answer() {
    let ca = new_ca();
    for (signer, answers, part) in [
        (&new_ca(), vec![signed(&ca)], "TLS with"),
        (&ca, vec![info(&ca, "https://other.test", Some(token())), signed(&ca)], "was different"),
        (&ca, vec![info(&ca, "http://api.test", Some(token()))], "not an https URL"),
    ] {
        let server = Server::start(signer, answers);
        assert_fails(join(&server, Some(&ca), None, PATIENT).await.0, Code::Discovery, part);
    }
}

#[tokio::test]
async fn an_unknown_token_fails_after_the_grace_or_else_at_the_users_timeout() {
    let (ca, short) = (new_ca(), Duration::from_millis(200));
    let server = Server::start(&ca, vec![info(&ca, INNER_SERVER, None)]);
    let (found, _) = join(&server, Some(&ca), Some(short), PATIENT).await;
    assert_fails(found, Code::Discovery, "unknown or expired");
    assert_fails(join(&server, Some(&ca), None, short).await.0, Code::Timeout, "cluster-info");
}

#[tokio::test]
async fn going_without_a_pin_warns() {
    let ca = new_ca();
    let (found, said) = join(&Server::start(&ca, vec![signed(&ca)]), None, None, PATIENT).await;
    assert!(found.is_ok() && said.contains("unsafe-skip-ca-verification"));
}

async fn join_by_file(
    server: &Server,
    ca: &Ca,
    setting: &str,
    user: &str,
    tls_token: Option<Token>,
) -> Result<Kubeconfig> {
    let (directory, (events, _)) = (tempfile::tempdir().unwrap(), Recorder::start());
    let (path, address) = (directory.path().join("discovery.conf"), server.address);
    let text = format!(
        "clusters: [{{name: c, cluster: {{server: 'https://{address}', {setting}}}}}]\n\
         contexts: [{{name: x, context: {{cluster: c, user: u}}}}]\n\
         current-context: x\n\
         users: [{{name: u, user: {{{user}}}}}]\n"
    );
    fs::write(&path, text).unwrap();
    fs::write(directory.path().join("ca.crt"), ca.pem()).unwrap();
    let (host, grace) = (Host::new(&events), Grace::new(&events, Some(Duration::ZERO)));
    by_file::discover(&host, path.to_str().unwrap(), tls_token.as_ref(), PATIENT, grace).await
}

const RELATIVE_CA: &str = "certificate-authority: ca.crt";

#[tokio::test]
async fn a_file_gives_the_server_and_ca_and_a_token_replaces_its_credentials() {
    let ca = new_ca();
    for (answer, tls_token, bearer) in
        [(signed(&ca), None, "own".to_owned()), (status(403), Some(token()), token().reveal())]
    {
        let server = Server::start(&ca, vec![answer]);
        let found = join_by_file(&server, &ca, RELATIVE_CA, "token: own", tls_token).await.unwrap();
        assert_eq!(found.server().unwrap(), format!("https://{}", server.address));
        assert_eq!(found.ca().unwrap().unwrap(), ca.pem().as_bytes());
        assert!(server.requests.recv().unwrap().contains(&format!("bearer {bearer}")));
    }
}

#[tokio::test]
async fn a_file_needs_working_credentials_and_sends_them_only_to_a_verified_server() {
    let ca = new_ca();
    let server = Server::start(&ca, vec![status(401)]);
    let found = join_by_file(&server, &ca, RELATIVE_CA, "", None).await;
    assert_fails(found, Code::Usage, "no credentials");
    let found =
        join_by_file(&server, &ca, "insecure-skip-tls-verify: true", "", Some(token())).await;
    assert_fails(found, Code::Discovery, "insecure-skip-tls-verify");
    let found = join_by_file(&server, &new_ca(), RELATIVE_CA, "", Some(token())).await;
    assert_fails(found, Code::Discovery, "TLS with");
    assert_eq!(server.requests.try_iter().count(), 0);

    let found = join_by_file(&server, &ca, RELATIVE_CA, "", Some(token())).await;
    assert_fails(found, Code::Discovery, "unknown or expired");
}

#[tokio::test]
async fn signatures_outlive_publishing_only_while_they_are_right() {
    let cluster = Cluster::in_memory(&Recorder::start().0);
    let is_signed = async || {
        let map = cluster.get::<ConfigMap>(PUBLIC, "cluster-info").await.unwrap();
        let published = cluster_info::Published::parse(&serde_json::to_vec(&map).unwrap());
        published.unwrap().is_signed_with(&token())
    };
    cluster_info::publish(&cluster, INNER_SERVER, b"ca").await.unwrap();
    cluster_info::sign(&cluster, &token()).await.unwrap();
    cluster_info::publish(&cluster, INNER_SERVER, b"ca").await.unwrap();
    assert_eq!(is_signed().await, Some(true));
    cluster_info::publish(&cluster, "https://moved.test", b"ca").await.unwrap();
    assert_eq!(is_signed().await, None);
}
