//! Clusters whose etcd, or whose CA, the operator runs.

use serde_json::json;

use crate::harness::Kubernetes::{V1_33, V1_34};
use crate::harness::{ClusterConfig, Host, Lab};

const PKI: &str = "/etc/kubernetes/pki";

/// Starts etcd on `host`, with its data where a stacked one has it and client files in /etc/store.
fn start_etcd(host: &Host, program: &str) {
    let address = host.address();
    host.sh(&format!(
        "mkdir -p /etc/store; cd /etc/store
        new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc'
        $new -subj /CN=store-ca -keyout ca.key -out ca.crt
        for name in server client; do
            $new -subj /CN=$name -keyout $name.key -out $name.crt -CA ca.crt -CAkey ca.key \
                -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{address}
        done
        systemd-run --unit store -p Type=notify {program} --data-dir /var/lib/etcd \
            --listen-client-urls https://{address}:2379 --advertise-client-urls https://{address}:2379 \
            --client-cert-auth --trusted-ca-file $PWD/ca.crt --cert-file $PWD/server.crt --key-file $PWD/server.key"
    ));
}

fn config_with_etcd(host: &Host, port: u16) -> ClusterConfig {
    ClusterConfig::new(host).addons(&[]).cluster(json!({"etcd": {"local": null, "external": {
        "endpoints": [format!("https://{}:{port}", host.address())],
        "caFile": "/etc/store/ca.crt",
        "certFile": "/etc/store/client.crt",
        "keyFile": "/etc/store/client.key",
    }}}))
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn an_etcd_with_authentication_is_used_with_a_version_1_certificate_that_is_not_roots() {
    let lab = Lab::acquire();
    let [cp] = lab.hosts(["cp1"]);
    start_etcd(&cp, "/opt/testing/etcd");
    cp.issue_version_1("/etc/store/ca", "/CN=kubernetes", "/etc/store/client");
    let etcdctl = format!(
        "/opt/testing/etcdctl --endpoints {}:2379 --cacert /etc/store/ca.crt --cert /etc/store/client.crt --key /etc/store/client.key",
        cp.address()
    );
    for command in [
        "user add root --no-password",
        "user add kubernetes --no-password",
        "role add all",
        "role grant-permission all --prefix readwrite ''",
        "user grant-role kubernetes all",
        "auth enable",
    ] {
        cp.sh(&format!("{etcdctl} {command}"));
    }
    cp.init(&config_with_etcd(&cp, 2379));
    cp.await_doctor_ok();

    // Only some releases keep their status from such a user.
    let tells_status = cp.run(&format!("{etcdctl} endpoint status")).code == Some(0);
    let member = cp.json("kubestrap etcd members")["members"][0].take();
    assert_eq!(member["healthy"], json!(tells_status.then_some(true)), "{member}");
    assert_eq!(
        (&member["fault"], &member["version"]),
        (&json!(null), &json!(format!("v{}", cp.newest_etcd())))
    );
}

pub fn copy(from: &Host, source: &str, to: &Host, target: &str) {
    let archive = from.sh(&format!("tar -C {source} -cz . | base64 -w0"));
    to.write("/root/archive", &archive);
    to.sh(&format!("mkdir -p {target}; base64 -d /root/archive | tar -C {target} -xz"));
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn with_external_etcd_control_planes_join_and_workers_stay_workers() {
    let lab = Lab::acquire();
    let [cp1, cp2, worker] = lab.hosts_with(["cp1", "cp2", "w1"], |host| host.kubernetes(V1_33));
    start_etcd(&cp1, "etcd");
    let at_port = |port| config_with_etcd(&cp1, port);
    at_port(2399).write_to(&cp1);
    cp1.run("kubestrap init --config /root/init.yaml").fails_with(2, "ExternalEtcdVersion");
    let init = cp1.init_and_upload(&at_port(2379));

    let keyless = format!("{} --control-plane", init.last_two_lines());
    cp2.run(&keyless).fails_with(2, "/etc/store/client.key");
    assert_eq!(cp2.node_files(), "");
    cp2.sh(&init.control_plane_join());
    worker.sh(&init.last_two_lines());

    cp2.await_ready(&[&cp1, &cp2, &worker]);
    let marked = cp2.kubectl("get nodes -l node-role.kubernetes.io/control-plane -o name");
    assert_eq!(marked, "node/cp1\nnode/cp2");
    assert!(!cp2.exists("/etc/kubernetes/manifests/etcd.yaml"));
    assert_eq!(worker.sh("ls /etc/kubernetes/manifests"), "");

    cp2.sh("kubestrap upgrade apply v1.34.3 --yes");
    cp2.assert_control_plane_runs(V1_34);
    assert!(!cp2.exists("/etc/kubernetes/manifests/etcd.yaml"));

    cp1.sh("kubestrap reset --force");
    assert!(cp1.exists("/var/lib/etcd/member/snap/db"));
    cp2.kubectl(&format!("--server https://{} create configmap after-reset", cp2.endpoint()));
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn with_an_external_ca_nodes_are_told_what_to_bring_then_join_and_upgrade() {
    let lab = Lab::acquire();
    let [cp1, cp2, worker, office] =
        lab.hosts_with(["cp1", "cp2", "w1", "office"], |host| host.kubernetes(V1_33));
    // The CA's key never leaves this host.
    office.sh("for name in ca front-proxy-ca etcd-ca sa; do kubestrap init phase certs $name --cert-dir /root/ca; done");
    let issue = |name: &str, address: &str| {
        let directory = format!("/root/{name}");
        let flags = format!(
            "--cert-dir {directory}/pki --node-name {name} --apiserver-advertise-address {address} --control-plane-endpoint {}",
            cp1.endpoint()
        );
        office.sh(&format!(
            "mkdir {directory}; cp -r /root/ca {directory}/pki
            kubestrap init phase certs all {flags}
            kubestrap init phase kubeconfig all {flags} --kubeconfig-dir {directory}
            rm {directory}/pki/ca.key"
        ));
        directory
    };

    let config = ClusterConfig::new(&cp1).addons(&[]);
    config.write_to(&cp1);
    cp1.write(&format!("{PKI}/ca.crt"), &office.read("/root/ca/ca.crt"));
    cp1.run("kubestrap init --config /root/init.yaml").fails_with(2, "apiserver.crt");
    copy(&office, &issue("cp1", &cp1.address()), &cp1, "/etc/kubernetes");
    let init = cp1.init_and_upload(&config);

    cp2.run(&init.control_plane_join()).fails_with(2, "apiserver.crt").stderr_has("kubelet.conf");
    worker.run(&init.last_two_lines()).fails_with(2, "system:node:w1");
    assert_eq!((cp2.node_files(), worker.node_files()), (String::new(), String::new()));

    copy(&office, &issue("cp2", &cp2.address()), &cp2, "/etc/kubernetes");
    cp2.sh(&init.control_plane_join());
    let kubeconfig = office.read(&format!("{}/kubelet.conf", issue("w1", &cp1.address())));
    worker.write("/etc/kubernetes/kubelet.conf", &kubeconfig);
    worker.sh(&init.last_two_lines());

    cp2.await_ready(&[&cp1, &cp2, &worker]);
    assert_eq!(cp1.etcd_members(), "cp1 cp2");

    let issued = cp1.read(&format!("{PKI}/apiserver.crt"));
    cp1.run("kubestrap upgrade apply v1.34.3 --yes").succeeds().warns(1, "pki/apiserver.crt");
    cp1.assert_control_plane_runs(V1_34);
    assert_eq!(cp1.read(&format!("{PKI}/apiserver.crt")), issued);
}
