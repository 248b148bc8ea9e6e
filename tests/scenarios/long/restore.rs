//! Restoring one of three control planes, `etcd members` and `node remove`.

use crate::harness::{Host, HostSpec, Lab};
use crate::restore::{KEYS, RESTORE, encrypted, keys, secrets};

const ASSUME_STOPPED: &str = "--assume-members-stopped";
const CONTROL_PLANE_JOIN: &str = "kubestrap token create --print-join-command --certificate-key $(kubestrap init phase upload-certs --upload-certs | tail -1)";

fn revision(cp: &Host) -> u64 {
    cp.etcdctl("get nothing -w json | jq .header.revision").parse().expect("a revision")
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn three_control_planes_go_back_and_lose_a_machine() {
    let lab = Lab::acquire();
    let [cp1, cp2, cp3] = lab.hosts(["cp1", "cp2", "cp3"]);
    [&cp1, &cp2, &cp3].iter().for_each(|cp| cp.write(KEYS, &keys("A")));
    let on_both = |line: &str| {
        [cp2.spawn(line), cp3.spawn(line)].into_iter().for_each(|job| drop(job.finish().succeeds()))
    };
    on_both(&cp1.init_and_upload(&encrypted(&cp1)).control_plane_join());
    for name in ["changed", "deleted"] {
        cp1.kubectl(&format!("create secret generic {name} --from-literal word=before"));
    }
    assert_eq!(cp1.etcdctl("get /registry/secrets/default/changed | grep -ac k8s:enc:aescbc"), "1");
    let members = cp1.json("kubestrap etcd members")["members"].clone();
    let count = |field: &str| {
        members.as_array().expect("a list").iter().filter(|it| it[field] == true).count()
    };
    assert_eq!((count("healthy"), count("leader")), (3, 1), "{members}");

    cp1.sh("kubestrap etcd snapshot /root/a.tar");
    assert_eq!(cp1.sh("stat -c %a /root/a.tar"), "600");
    cp1.sh("mkdir /root/x; cd /root/x; tar xf ../a.tar; sha256sum -c SHA256SUMS; etcdutl snapshot status etcd.snapshot");
    cp1.run("kubestrap etcd snapshot /root/a.tar").fails_with(1, "not confirmed");
    cp1.kubectl("create secret generic added --from-literal word=after");
    cp1.kubectl(r#"patch secret changed -p '{"stringData": {"word": "after"}}'"#);
    cp1.kubectl("delete secret deleted");

    let before = (cp1.node_files(), cp1.running_processes());
    cp1.sh("cp /root/a.tar /root/bad.tar; printf damage | dd of=/root/bad.tar bs=1 seek=500000 conv=notrunc");
    cp1.run("kubestrap etcd restore /root/bad.tar --yes")
        .fails_with(2, "etcd.snapshot does not match");
    cp1.run(&format!("{RESTORE} --yes")).fails_with(2, "cp2 (https").fails_with(2, "cp3 (https");
    assert_eq!((cp1.node_files(), cp1.running_processes()), before);
    let last_revision = revision(&cp1);
    cp2.sh("systemctl stop kubelet; pkill -KILL -x 'etcd|kube-apiserver'; pidwait -x etcd || true");
    cp3.power_off();
    // cp2 is seen to be stopped, and cp3 alone would have no quorum.
    let restore = RESTORE;
    cp1.run(restore).fails_with(1, "not confirmed").warns(1, "cp3 (https");
    cp1.sh(&format!("{restore} --dry-run"));
    assert_eq!(cp1.node_files(), before.0);

    // As after a rotation, the keys on the node no longer open the snapshot's Secrets.
    cp1.write(KEYS, &keys("E"));
    cp1.sh("truncate -s 100 /etc/kubernetes/pki/apiserver.crt");
    let result = cp1.json(&format!("{restore} --yes"));
    assert_eq!(secrets(&cp1), "changed=before deleted=before");
    assert!(revision(&cp1) > last_revision);
    cp1.run(&format!("kubectl --kubeconfig /etc/kubernetes/admin.conf get --raw '/api/v1/secrets?watch=1&timeoutSeconds=3&resourceVersion={last_revision}'")).stdout_has("Expired");
    assert!(
        cp1.exists(&format!("{}/member/snap/db", result["oldData"].as_str().expect("a directory")))
    );

    cp1.assert_findings(&[&["EtcdMember", "cp2, cp3", "no etcd member"]]);
    cp3.power_on();
    on_both("kubestrap reset --force");
    let join = cp1.sh(CONTROL_PLANE_JOIN);
    on_both(&join);
    assert_eq!(cp1.etcd_members(), "cp1 cp2 cp3");
    assert_eq!(cp3.etcdctl("get --keys-only --prefix /registry/secrets/default/ | grep -c ."), "2");

    cp3.destroy();
    cp1.assert_findings(&[&["EtcdMember", "cp3", "kubestrap node remove cp3"]]);
    cp1.run("kubestrap node remove cp2 --yes").fails_with(2, "lose its quorum");
    cp1.run("kubestrap node remove cp1 --yes").fails_with(3, "is this node");
    cp1.sh("kubestrap node remove cp3 --dry-run");
    assert_eq!(cp1.etcd_members(), "cp1 cp2 cp3");
    cp1.interrupt_in("kubestrap node remove cp3 --yes", "remove-etcd-member", false);
    cp1.sh("kubestrap node remove cp3 --yes");
    assert_eq!(
        (cp1.etcd_members().as_str(), cp1.kubectl("get nodes -o name").as_str()),
        ("cp1 cp2", "node/cp1\nnode/cp2")
    );
    let successor = lab.host(HostSpec::new("cp3", 13));
    successor.write(KEYS, &keys("A"));
    successor.sh(&join);
    assert_eq!(cp1.etcd_members(), "cp1 cp2 cp3");
    cp1.await_ready(&[&successor]);

    // On another node than the one that took the archive, which is also the cluster's endpoint.
    cp2.write("/root/a.txt", &cp1.sh("gzip </root/a.tar | base64"));
    cp2.sh("base64 -d /root/a.txt | gunzip >/root/a.tar");
    cp1.power_off();
    successor.power_off();
    cp2.run(&format!("{restore} --yes")).fails_with(2, "move 192.0.2.10 to this host");
    cp2.sh("ip address add 192.0.2.10/24 dev eth0");
    cp2.run(&format!("{RESTORE} --yes")).fails_with(2, ASSUME_STOPPED);
    cp2.sh(&format!("{restore} --yes {ASSUME_STOPPED}"));
    assert_eq!(
        (cp2.etcd_members().as_str(), secrets(&cp2).as_str()),
        ("cp2", "changed=before deleted=before")
    );
}
