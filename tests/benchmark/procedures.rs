//! The staged operations on three control-plane nodes and a worker.

use crate::harness::{Fleet, Host, Lab};
use crate::round::Run;
use crate::whole_cluster::{await_settled, build_with_apply, longest_gap, timed};

const SECRETS: usize = 10_000;

pub fn table() -> String {
    build_with_apply(&Lab::acquire(), measure).1
}

fn measure(fleet: &mut Fleet, [cp, ..]: [&Host; 3]) -> String {
    await_settled(cp);
    let mut table = "| | Seconds | Longest gap, s |\n|---|---|---|\n".to_owned();
    for command in ["secrets encrypt", "secrets rotate-key", "certs rotate-ca"] {
        let mut seconds = 0.0;
        let run = || drop(fleet.run(&format!("{command} --yes")).succeeds());
        let gap = longest_gap(fleet.machine, || seconds = timed(command, run));
        table += &format!("| `{command}` | {seconds:.0} | {gap:.1} |\n");
    }

    fleet.run("secrets rotate-key --yes --stop-before write").succeeds();
    create_secrets(cp);
    fleet.run("secrets rotate-key --yes --stop-before rewrite").succeeds();
    let rewrite = Run::of(cp, "kubestrap operation run rewrite");
    fleet.run("secrets rotate-key --yes --stop-before drop").succeeds();
    let drop = Run::of(cp, "kubestrap operation run drop");
    let count = cp.json("kubestrap secrets status")["keys"][0]["secrets"].take();
    table
        + &format!(
            "\nRewriting {count} Secrets of 1 kB: {:.0} s and {:.0} MB. Reading them all back: {:.0} MB.\n",
            rewrite.seconds, rewrite.megabytes, drop.megabytes
        )
}

fn create_secrets(cp: &Host) {
    cp.sh(&format!(
        r#"sed -n 's/.*client-.*-data: //p' /etc/kubernetes/admin.conf | while read -r part; do base64 -d <<<$part; done >/root/admin.pem
        jq -n '{{metadata: {{generateName: "s-"}}, stringData: {{word: ("x" * 1000)}}}}' >/root/secret.json
        curl -sSk --parallel --parallel-max 16 --cert /root/admin.pem --json @/root/secret.json \
            'https://{}/api/v1/namespaces/default/secrets?fieldManager=[1-{SECRETS}]' >/dev/null"#,
        cp.endpoint()
    ));
}
