use std::process::Command;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;

use super::*;
use crate::config::Role;
use crate::config::{BootstrapToken, Duration};
use crate::io::kube::{Cluster, SYSTEM};
use crate::report::error::{Code, Report};
use crate::report::events::Recorder;

const TOKEN: &str = "abcdef.0123456789abcdef";

fn cluster() -> Cluster {
    Cluster::in_memory(&Recorder::start().0)
}

fn request() -> BootstrapToken {
    BootstrapToken { token: Some(TOKEN.parse().unwrap()), ..BootstrapToken::default() }
}

async fn stored(cluster: &Cluster) -> Option<StoredToken> {
    let secret = cluster.get::<Secret>(SYSTEM, "bootstrap-token-abcdef").await.unwrap();
    secret.map(|secret| StoredToken::from_secret(&secret).unwrap())
}

#[test]
fn the_secret_has_the_keys_kubernetes_reads_and_reads_back() {
    let request = BootstrapToken { description: "rack 4".to_owned(), ..request() };
    let token = StoredToken::new(&request, "2030-01-01T00:00:00.5Z".parse().unwrap()).unwrap();
    let mut secret = token.to_secret();
    let data = secret.data.iter().flatten();
    let lines = data.map(|(key, value)| format!("{key}={}", String::from_utf8_lossy(&value.0)));
    assert_eq!(
        lines.collect::<Vec<_>>(),
        [
            "auth-extra-groups=system:bootstrappers:kubeadm:default-node-token",
            "description=rack 4",
            "expiration=2030-01-02T00:00:00Z",
            "token-id=abcdef",
            "token-secret=0123456789abcdef",
            "usage-bootstrap-authentication=true",
            "usage-bootstrap-signing=true",
        ]
    );
    assert_eq!(StoredToken::from_secret(&secret).unwrap(), token);

    secret.data.as_mut().unwrap().get_mut("usage-bootstrap-signing").unwrap().0 = b"True".into();
    assert!(!StoredToken::from_secret(&secret).unwrap().signs());
    secret.metadata.name = Some("bootstrap-token-zzzzzz".to_owned());
    assert!(StoredToken::from_secret(&secret).is_err());
}

#[tokio::test]
async fn a_taken_id_is_an_error_until_it_is_deleted_by_id_or_whole_token() {
    let cluster = cluster();
    for name in ["abcdef", TOKEN] {
        create(&cluster, &request()).await.unwrap();
        let error = create(&cluster, &request()).await.unwrap_err();
        assert_eq!(error.to_string(), "the token id abcdef is taken");
        assert_eq!(delete(&cluster, name).await.unwrap(), "abcdef");
        assert_eq!(stored(&cluster).await, None);
    }
    assert!(delete(&cluster, "abcdef").await.is_err());
}

#[test]
fn a_malformed_id_is_bad_usage_and_is_not_repeated() {
    for text in ["0123456789abcdef", "0123456789abcdef.abcdef", "ABCDEF", ""] {
        let report = Report::from(&id_of(text).unwrap_err());
        assert_eq!(report.code, Code::Usage);
        assert!(!report.message.contains("0123456789"));
    }
}

#[tokio::test]
async fn ensure_keeps_a_valid_token_and_replaces_an_expired_or_different_one() {
    let cluster = cluster();
    let expired = BootstrapToken { expires: Some(Timestamp::UNIX_EPOCH), ..request() };
    create(&cluster, &expired).await.unwrap();
    let hour = BootstrapToken { ttl: Some(Duration::from_hours(1)), ..request() };
    let renewed = ensure(&cluster, &hour).await.unwrap();
    assert!(!renewed.has_expired(Timestamp::now()));

    assert_eq!(ensure(&cluster, &request()).await.unwrap(), renewed);
    assert_eq!(stored(&cluster).await, Some(renewed));

    let for_ever = BootstrapToken { ttl: Some(Duration::default()), ..request() };
    ensure(&cluster, &for_ever).await.unwrap();
    assert_eq!(stored(&cluster).await.unwrap().expires, None);
}

#[tokio::test]
async fn the_kubelet_client_is_bound_only_where_its_certificate_has_no_group() {
    for (version, bound) in [("1.34.3", false), ("1.34.8", true)] {
        let cluster = cluster();
        allow_kubelet_client(&cluster, &version.parse().unwrap()).await.unwrap();
        let binding = cluster.get::<ClusterRoleBinding>("", "kubeadm:apiserver-kubelet-client");
        assert_eq!(binding.await.unwrap().is_some(), bound);
    }
}

fn command(program: &str) -> JoinCommand {
    JoinCommand {
        program: program.to_owned(),
        endpoint: "[2001:db8::10]:6443".parse().unwrap(),
        token: TOKEN.parse().unwrap(),
        pins: vec![[0x11; 32].into()],
        certificate_key: Some([0x22; 32].into()),
        withhold_token: false,
        withhold_certificate_key: false,
    }
}

#[test]
fn the_join_command_is_laid_out_as_kubeadms() {
    let mut command = command("kubestrap");
    let start = format!("kubestrap join [2001:db8::10]:6443 --token {TOKEN} ");
    let pin = format!("--discovery-token-ca-cert-hash sha256:{} ", "1".repeat(64));
    let role = format!("--control-plane --certificate-key {}", "2".repeat(64));
    assert_eq!(command.one_line(Role::Worker), format!("{start}{pin}"));
    assert_eq!(command.one_line(Role::ControlPlane), format!("{start}{pin}{role}"));
    assert_eq!(command.multi_line(Role::Worker), format!("{start}\\\n\t{pin}"));
    assert_eq!(command.multi_line(Role::ControlPlane), format!("{start}\\\n\t{pin}\\\n\t{role}"));

    (command.withhold_token, command.withhold_certificate_key) = (true, true);
    assert_eq!(command.one_line(Role::ControlPlane).matches("<value withheld>").count(), 2);
}

#[test]
fn a_shell_passes_an_ipv6_endpoint_on_with_or_without_eval() {
    for (script, text) in [
        ("set -- $1", command("kubestrap").one_line(Role::Worker)),
        (r#"eval "set -- $1""#, command("/my tools/kubestrap").multi_line(Role::Worker)),
    ] {
        let script = format!(r#"{script}; printf %s "$# $3""#);
        let output = Command::new("sh").args(["-c", &script, "sh", &text]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), "7 [2001:db8::10]:6443");
    }
}

#[test]
fn every_character_is_equally_likely() {
    for &wanted in ALPHABET {
        let bytes = (0..=u8::MAX).filter(|byte| character(*byte) == Some(wanted.into()));
        assert_eq!(bytes.count(), 7);
    }
}

#[test]
fn generated_tokens_differ() {
    assert_ne!(generate().unwrap().secret(), generate().unwrap().secret());
}
