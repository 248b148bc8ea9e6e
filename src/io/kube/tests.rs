//! The retry rules and the tracking of changes, against a scripted server on the loopback address.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};

use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use super::*;
use crate::report::events::Recorder;

/// As a status: closes the connection without an answer.
const HANG_UP: u16 = 0;
const FIRST: &str = r#"{"metadata": {"resourceVersion": "1"}, "unknown": true}"#;
const SECOND: &str = r#"{"metadata": {"resourceVersion": "2"}}"#;

/// Gives each answer in turn, and reports each request as its method, URL and body.
fn scripted(script: &[(u16, &'static str)]) -> (Cluster, Receiver<String>) {
    crate::io::tls::install_provider();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (script, (seen, requests)) = (script.to_vec(), mpsc::channel());
    std::thread::spawn(move || {
        for (status, answer) in script {
            let mut stream = BufReader::new(listener.accept().unwrap().0);
            let lines = stream.by_ref().lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
            let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
            stream.read_exact(&mut body).unwrap();
            let _ = seen.send(head[0].replace("HTTP/1.1", str::from_utf8(&body).unwrap()));
            if status != HANG_UP {
                let response = format!("HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{answer}");
                stream.get_mut().write_all(response.as_bytes()).unwrap();
            }
        }
    });
    let http = Some(Http::direct(&url, Trust::Anyone).unwrap());
    let timeout = Duration::from_secs(10);
    (Cluster::new(&Recorder::start().0, http, timeout), requests)
}

fn config_map(namespace: &str) -> ConfigMap {
    ConfigMap { metadata: meta(namespace, "leases"), ..ConfigMap::default() }
}

#[tokio::test]
async fn failures_that_may_pass_are_tried_again() {
    let starting = [(403, ""), (500, "[-]poststarthook failed")];
    let others = [(401, ""), (404, ""), (429, ""), (503, "<html>"), (HANG_UP, ""), (201, FIRST)];
    let (cluster, requests) = scripted(&[&starting[..], &others[..]].concat());
    assert!(cluster.create(&config_map(SYSTEM)).await.unwrap().is_some());
    assert_eq!(requests.try_iter().count(), 8);
    assert!(cluster.events.changes().has_any());
}

#[tokio::test]
async fn other_failures_are_final_and_change_nothing() {
    for (script, message) in [
        (&[(403, r#"{"message": "no"}"#), (200, "ok")][..], "403: no"),
        (&[(404, r#"{"error": "no route"}"#)], r#"404: {"error": "no route"}"#),
        (&[(422, "plain text\n")], "422: plain text"),
        (&[(500, "database space exceeded")], "500: database space exceeded; see"),
    ] {
        let (cluster, _) = scripted(script);
        let error = cluster.create(&config_map("other")).await.unwrap_err();
        let expected =
            format!("cannot create ConfigMap other/leases: the API server answered {message}");
        assert!(format!("{error:#}").starts_with(&expected), "{error:#}");
        assert_eq!(status_of(&error), Some(script[0].0));
        assert!(!cluster.events.changes().has_any());
    }
}

#[tokio::test]
async fn a_401_is_final_before_the_deadline() {
    let (mut cluster, _) = scripted(&[(401, ""); 50]);
    cluster.timeout = Duration::from_millis(400);
    assert_eq!(status_of(&cluster.read("/version").await.unwrap_err()), Some(401));
}

#[tokio::test]
async fn a_write_without_an_answer_counts_even_if_its_repetition_is_refused() {
    let (cluster, _) = scripted(&[(HANG_UP, ""), (409, "")]);
    assert!(cluster.create(&config_map(SYSTEM)).await.unwrap().is_none());
    assert!(cluster.events.changes().has_any());
}

#[tokio::test]
async fn leases_and_reviews_are_no_change_but_an_eviction_is() {
    let (cluster, _) = scripted(&[(201, "{}"); 3]);
    cluster.create(&Lease { metadata: meta(SYSTEM, "a"), spec: None }).await.unwrap();
    cluster.create(&SelfSubjectAccessReview::default()).await.unwrap();
    assert!(!cluster.events.changes().has_any());
    cluster.evict(SYSTEM, "a").await.unwrap();
    assert!(cluster.events.changes().has_any());
}

#[tokio::test]
async fn an_apply_counts_only_if_the_resource_version_moves() {
    let kinds =
        r#"{"resources": [{"name": "configmaps", "kind": "ConfigMap", "namespaced": true}]}"#;
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a b"}});
    for (after, has_changed) in [(FIRST, false), (SECOND, true)] {
        let (cluster, requests) = scripted(&[(200, kinds), (200, FIRST), (200, after)]);
        cluster.apply(&object).await.unwrap();
        assert_eq!(cluster.events.changes().has_any(), has_changed);
        let patch = requests.try_iter().last().unwrap();
        assert!(patch.starts_with("PATCH /api/v1/namespaces/default/configmaps/a%20b?"), "{patch}");
    }
}

#[tokio::test]
async fn modify_sends_only_the_difference() {
    let (cluster, requests) = scripted(&[(200, FIRST), (200, SECOND)]);
    let freeze = |map: &mut ConfigMap| {
        map.immutable = Some(true);
        Ok(())
    };
    cluster.modify(SYSTEM, "a", freeze).await.unwrap();
    let patch = requests.try_iter().last().unwrap();
    assert!(
        patch.ends_with(r#" {"immutable":true,"metadata":{"resourceVersion":"1"}}"#),
        "{patch}"
    );
}

#[tokio::test]
async fn a_list_is_read_page_by_page() {
    let first = r#"{"kind": "ConfigMapList", "apiVersion": "v1", "metadata": {"continue": "next"}, "items": [{}, {}]}"#;
    let (cluster, requests) =
        scripted(&[(200, first), (200, r#"{"metadata": {}, "items": null}"#)]);
    let maps = cluster.list::<ConfigMap>("", &[("labelSelector", "a=b")]).await.unwrap();
    assert_eq!(maps.len(), 2);
    let last = requests.try_iter().last().unwrap();
    assert!(last.contains("labelSelector=a%3Db&limit=50&continue=next"), "{last}");
}
