//! A second run: beside the first, after it, and after a disk has let it down.

use crate::harness::{ClusterConfig, Lab};

const INIT: &str = "kubestrap init --config /root/init.yaml --upload-certs";

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn init_outlasts_a_bad_disk_and_reuses_only_what_is_still_valid() {
    let lab = Lab::acquire();
    let [cp] = lab.hosts(["cp1"]);
    ClusterConfig::new(&cp).addons(&[]).write_to(&cp);

    cp.sh("mount --mkdir -t tmpfs -o size=24k small /etc/kubernetes");
    cp.verdict(
        "a full disk",
        INIT,
        1,
        &["/etc/kubernetes/pki/", "No space left", "free some space"],
    );
    assert_eq!(cp.sh("find /etc/kubernetes -type f \\( -name '.*' -o -empty \\)"), "");
    cp.sh("mount -o remount,ro,size=9m /etc/kubernetes");
    cp.verdict(
        "a read-only disk",
        INIT,
        1,
        &["/etc/kubernetes/pki/", "Read-only", "mount it writable"],
    );
    cp.sh("mount -o remount,rw /etc/kubernetes");

    let held = cp.spawn_in_lockstep(&format!("exec {INIT} -o json"));
    held.run_until(|line| line.contains("phase-started")).expect("a first phase");
    // A child has the same name between its fork and its exec.
    let holder = format!("`init`, process {}", cp.sh("pgrep --oldest -x kubestrap"));
    cp.run("kubestrap reset --force").fails_with(1, &holder);
    let first = held.finish().succeeds().stdout;

    let secrets =
        |result: serde_json::Value| (result["token"].clone(), result["certificateKey"].clone());
    let (token, key) = secrets(serde_json::from_str(&first).expect("JSON"));
    assert_eq!(secrets(cp.json(INIT)), (token.clone(), key.clone()));

    let token = token.as_str().expect("a token");
    cp.sh(&format!("kubestrap token delete {token}"));
    cp.kubectl("-n kube-system delete secret kubeadm-certs");
    let (stand_in, new_key) = secrets(cp.json(&format!("{INIT} --token-ttl 2s")));
    assert!(stand_in != token && new_key != key && new_key.is_string());
    cp.try_kubectl(&format!("-n kube-system get secret bootstrap-token-{}", &token[..6])).exits(1);

    let id = &stand_in.as_str().expect("a token")[..6];
    cp.await_kubectl(
        &format!("-n kube-system get secret bootstrap-token-{id} --ignore-not-found"),
        "",
    );
    let after_expiry = cp.json(INIT);
    assert_ne!(after_expiry["token"], stand_in);
    assert!(!after_expiry["warnings"].to_string().contains("token-deleted"), "{after_expiry}");
}
