//! How a joining host comes to trust the cluster, and when it refuses to.

use std::time::{Duration, Instant};

use crate::harness::{ClusterConfig, Host, Lab, TIMEOUT, eventually};

const CA_FILE: &str = "/etc/kubernetes/pki/ca.crt";
const TOKEN: &str = "abcdef.fedcba9876543210";
const UNKNOWN_TOKEN: &str = "zzzzzz.0123456789abcdef";

/// Makes a cluster that accepts `TOKEN`, and returns its CA's pin as openssl computes it.
fn cluster_with_token(cp: &Host) -> String {
    cp.init(&ClusterConfig::new(cp).addons(&["kube-proxy"]));
    cp.sh(&format!("kubestrap token create {TOKEN}"));
    cp.await_kubectl(
        r#"-n kube-public get configmap cluster-info -o json | jq '.data | has("jws-kubeconfig-abcdef")'"#,
        "true",
    );
    let digest = cp.sh(&format!(
        "openssl x509 -in {CA_FILE} -pubkey -noout | openssl pkey -pubin -outform der | sha256sum | cut -d' ' -f1"
    ));
    format!("sha256:{digest}")
}

fn join_command(cp: &Host, token: &str, pin: &str) -> String {
    let endpoint = cp.endpoint();
    format!("kubestrap join {endpoint} --token {token} --discovery-token-ca-cert-hash {pin}")
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn wrong_credentials_are_refused_and_change_nothing() {
    let lab = Lab::acquire();
    let [cp, worker, patient] = lab.hosts(["cp1", "w1", "w2"]);
    let pin = cluster_with_token(&cp);
    let untouched = worker.node_files();

    // A timeout of the user's own replaces the 20 s: this token is only made further down.
    let late_token = "latest.0123456789abcdef";
    patient.write(
        "/root/join.yaml",
        &format!(
            "apiVersion: kubeadm.k8s.io/v1beta4\nkind: JoinConfiguration\ntimeouts: {{discovery: 9m}}\n\
             discovery: {{bootstrapToken: {{apiServerEndpoint: '{}', token: {late_token}, caCertHashes: ['{pin}']}}}}\n",
            cp.endpoint()
        ),
    );
    let waiting = patient.spawn("kubestrap join --config /root/join.yaml");
    assert!(waiting.line_with("unknown or expired").is_some(), "{}", waiting.finish());

    // Retrying these until the 5 minute discovery timeout would end in exit 124.
    let wrong_pin = join_command(&cp, TOKEN, &format!("sha256:{}", "0".repeat(64)));
    worker.run(&format!("timeout 2m {wrong_pin}")).fails_with(1, "does not match");
    let wrong_secret = join_command(&cp, "abcdef.ffffffffffffffff", &pin);
    worker.run(&format!("timeout 2m {wrong_secret}")).fails_with(1, "signature");

    let started = Instant::now();
    let unknown = join_command(&cp, UNKNOWN_TOKEN, &pin);
    worker.verdict(
        "an unknown token",
        &format!("timeout 2m {unknown}"),
        1,
        &["unknown or expired"],
    );
    assert!(
        started.elapsed() >= Duration::from_secs(20),
        "a new token was not given the time to be signed"
    );

    assert_eq!(worker.node_files(), untouched);
    assert!(!worker.exists("/var/lib/kubestrap"));

    cp.sh(&format!("kubestrap token create {late_token}"));
    waiting.finish().succeeds();
    assert_eq!(cp.kubectl("get nodes -o name"), "node/cp1\nnode/w2");

    cp.sh("kubestrap token create oldone.0123456789abcdef --ttl 1s");
    cp.await_kubectl("-n kube-system get secret bootstrap-token-oldone --ignore-not-found", "");
    cp.await_kubectl(
        r#"-n kube-public get configmap cluster-info -o json | jq '.data | has("jws-kubeconfig-oldone")'"#,
        "false",
    );
    let expired = worker.spawn(&join_command(&cp, "oldone.0123456789abcdef", &pin));
    assert!(expired.line_with("unknown or expired").is_some(), "{}", expired.finish());
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn a_ca_already_on_the_host_must_be_this_clusters() {
    let lab = Lab::acquire();
    let [cp, worker] = lab.hosts(["cp1", "w1"]);
    let join = join_command(&cp, TOKEN, &cluster_with_token(&cp));

    worker.sh(
        "kubeadm init phase certs ca --kubernetes-version v1.34.3; rm /etc/kubernetes/pki/ca.key",
    );
    let with_foreign_ca = worker.node_files();
    worker.run(&join).fails_with(2, CA_FILE);
    assert_eq!(worker.node_files(), with_foreign_ca);

    worker.write(CA_FILE, &cp.read(CA_FILE));
    worker.sh(&join);
    cp.await_ready(&[&worker]);
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn a_discovery_file_is_read_from_disk_or_from_a_trusted_https_server() {
    let lab = Lab::acquire();
    let [cp, by_file, by_https] = lab.hosts(["cp1", "w1", "w2"]);
    cluster_with_token(&cp);
    let cluster_info =
        cp.kubectl("-n kube-public get configmap cluster-info -o 'jsonpath={.data.kubeconfig}'");
    let join = |source: &str| {
        format!("kubestrap join --discovery-file {source} --tls-bootstrap-token {TOKEN}")
    };

    by_file.write("/root/cluster.conf", &cluster_info);
    by_file.sh(&join("/root/cluster.conf"));

    let (url, server_ca) = serve_over_https(&cp, &cluster_info);
    by_https.run(&format!("timeout 2m {}", join(&url))).fails_with(1, "certificate");
    assert_eq!(by_https.node_files(), "");
    by_https.write("/usr/local/share/ca-certificates/web.crt", &server_ca);
    by_https.sh("update-ca-certificates");
    by_https.sh(&join(&url));

    cp.await_ready(&[&by_file, &by_https]);
}

/// Returns the document's URL, and the certificate of the CA that vouches for the server.
fn serve_over_https(host: &Host, document: &str) -> (String, String) {
    let address = host.address();
    host.write("/srv/web/cluster.conf", document);
    host.sh(&format!(
        "cd /srv
        new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc'
        $new -subj /CN=web-ca -keyout ca.key -out ca.crt
        $new -subj /CN=web -keyout web.key -out web.crt -CA ca.crt -CAkey ca.key \
            -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{address}
        systemd-run --working-directory=/srv/web \
            openssl s_server -quiet -WWW -accept 8443 -cert /srv/web.crt -key /srv/web.key"
    ));
    let url = format!("https://{address}:8443/cluster.conf");
    eventually("the web server answers", TIMEOUT, || {
        host.run(&format!("curl -fsS --cacert /srv/ca.crt {url}")).result()
    });
    (url, host.read("/srv/ca.crt"))
}
