//! Secrets are encrypted, and their key is rotated, while a client uses them.

use serde_json::json;

use super::interrupt_in_each_stage;
use crate::harness::{ClusterConfig, Fleet, Host, Lab};
use crate::procedures::stored_forms;
use crate::restore::{self, KEYS};

/// Writes through each API server in turn, and reads that and an old Secret through all. It prints each status once.
fn client(servers: &[&Host]) -> String {
    let servers = Vec::from_iter(servers.iter().map(|it| it.endpoint()));
    let (writers, readers) = (servers.join(" "), servers.join(","));
    format!(
        r#"ask() {{ curl -sk -m 20 --cert /root/old.pem -o /dev/null -w '%{{http_code}}\n' "$@" || true; }}
        path=api/v1/namespaces/kube-public/secrets
        until [ -e /root/stop ]; do for writer in {writers}; do
            name=s$(date +%s%N); status=$(ask https://$writer/$path --json "{{\"metadata\": {{\"name\": \"$name\"}}}}")
            echo $status; [ $status != 201 ] || ask "https://{{{readers}}}/$path/{{kept,$name}}"
            sleep 0.5
        done; done | sort -u >/root/statuses"#
    )
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn no_read_fails_while_secrets_are_encrypted_and_the_key_is_rotated() {
    let lab = Lab::acquire();
    let [cp1, cp2, cp3, w1, cp4, machine] = lab.hosts(["cp1", "cp2", "cp3", "w1", "cp4", "laptop"]);
    let (mut fleet, servers) = (Fleet::new(&machine, &cp1), [&cp1, &cp2, &cp3]);
    fleet.add("control-plane", &servers);
    fleet.add("worker", &[&w1]);
    fleet.apply();
    cp1.kubectl("-n kube-public create secret generic kept --from-literal word=before");
    crate::procedures::as_present_administrator(&cp1);
    machine.write("/root/old.pem", &cp1.read("/root/old.pem"));
    machine.write("/root/client", &client(&servers));
    let while_in_use = |work: &mut dyn FnMut()| {
        // As a unit, since it may outlast the limit on one command.
        machine.sh("rm -f /root/stop; systemd-run --quiet --unit client bash /root/client");
        work();
        machine
            .sh("touch /root/stop; while systemctl --quiet is-active client; do sleep 0.2; done");
        let statuses = machine.read("/root/statuses");
        // A server that restarts does not answer, and then has yet to load its roles and caches.
        let is_harmless = |it: &str| ["000", "200", "201", "403", "429", "503"].contains(&it);
        assert!(statuses.contains("200\n201\n") && statuses.lines().all(is_harmless), "{statuses}");
    };

    fleet.change_cluster(json!({"encryptSecrets": true}));
    while_in_use(&mut || drop(fleet.apply().stdout_has("encrypt the Secrets")));
    let first = stored_forms(&cp1);
    assert!(first.starts_with("secretbox:v1:") && !first.contains(' '), "{first}");

    while_in_use(&mut || {
        let stages = interrupt_in_each_stage(&fleet, &servers, "secrets rotate-key --yes");
        assert_eq!(stages, "keys read store write rewrite drop clean");
    });
    let second = stored_forms(&cp1);
    assert!(second != first && !second.contains(' '), "{second}");
    let status = fleet.json("secrets status");
    assert_eq!(
        (&status["encrypted"], status["keys"].as_array().map(Vec::len)),
        (&json!(true), Some(1)),
        "{status:#}"
    );
    fleet.assert_nothing_to_do();

    fleet.add("control-plane", &[&cp4]);
    fleet.apply();
    let read = format!(
        "--server https://{} -n kube-public get secret kept -o 'jsonpath={{.data.word}}' | base64 -d",
        cp4.endpoint()
    );
    assert_eq!(cp4.kubectl(&read), "before");
    cp4.sh("kubestrap etcd snapshot /root/a.tar; tar tf /root/a.tar | grep pki/encryption.yaml");
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn an_operators_keys_are_taken_over_and_a_new_cluster_can_ask_for_some() {
    let lab = Lab::acquire();
    let [own, new] = lab.hosts(["own", "new"]);
    own.write(KEYS, &restore::keys("A"));
    own.init(&restore::encrypted(&own));
    own.kubectl("create secret generic kept --from-literal word=before");
    own.run("kubestrap secrets rotate-key --yes").succeeds().stdout_has("that file stays as it is");
    assert!(stored_forms(&own).starts_with("secretbox:v1:"));
    assert_eq!(
        (own.read(KEYS), restore::secrets(&own).as_str()),
        (restore::keys("A"), "kept=before")
    );

    let config = ClusterConfig::new(&new).addons(&[]).cluster(json!({"encryptSecrets": true}));
    new.init(&config);
    let forms = stored_forms(&new);
    assert!(forms.starts_with("secretbox:v1:") && !forms.contains(' '), "{forms}");
    let before = new.node_files();
    new.init(&config);
    new.run("kubestrap reconfigure --yes --config /root/init.yaml")
        .succeeds()
        .stderr_has("nothing differs");
    config.cluster(json!({"encryptSecrets": false})).write_to(&new);
    assert_ne!(new.run("kubestrap reconfigure --yes --config /root/init.yaml").code, Some(0));
    assert_eq!(new.node_files(), before);
    an_older_backup_is_restored_with_the_retired_keys(&new);
}

fn an_older_backup_is_restored_with_the_retired_keys(cp: &Host) {
    cp.kubectl("create secret generic kept --from-literal word=before");
    let flag = json!({"etcd": {"local": {"extraArgs": [{"name": "log-level", "value": "warn"}]}}});
    ClusterConfig::new(cp).addons(&[]).cluster(flag).write_to(cp);
    let result = cp.json("kubestrap reconfigure --yes --config /root/init.yaml");
    cp.sh("kubestrap secrets rotate-key --yes");
    cp.sh(&format!("kubestrap etcd restore {} --yes", result["backup"]));
    assert_eq!(restore::secrets(cp), "kept=before");
}
