//! etcd's way through an intermediate version. The lab has one version of etcd, so no command plans
//! that here: the step is put into a stored plan, with another image of that version.

use serde_json::{Value, json};

use crate::long::checks::cluster::Cluster;
use crate::long::checks::steps::{
    MANIFESTS, RECONFIGURE, bad_flag, edit_configuration, flag, kill_at, wrote,
};

const RECORD: &str = "/var/lib/kubestrap/record.json";

pub fn two_manifests_are_run_in_turn_and_undone_in_turn(cluster: &Cluster) {
    let (node, manifest) = (cluster.first(), format!("{MANIFESTS}/etcd.yaml"));
    let before = node.read(&manifest);
    let etcd = json!({"local": flag("snapshot-count", "9000")});
    edit_configuration(node, json!({"etcd": etcd, "scheduler": bad_flag()}));
    kill_at(node, RECONFIGURE, &["phase-finished", "\"backup\""]);
    let mut record: Value = serde_json::from_str(&node.read(RECORD)).expect("JSON");
    let steps = steps_in(&mut record).expect("a stored plan");
    let position = steps.iter().position(|it| it.to_string().contains("snapshot-count=9000"));
    let position = position.expect("a step for etcd");
    let intermediate = steps[position].to_string().replace("3.5.16-0", "3.5.16-no-etcdutl");
    steps.insert(position, serde_json::from_str(&intermediate).expect("JSON"));
    node.write(RECORD, &record.to_string());

    let outcome = node.run(&format!("{RECONFIGURE} -v 1")).fails_with(1, "Rolled back");

    let (forward, back) = outcome.stderr.split_once("putting the previous").expect("a rollback");
    assert_eq!(forward.matches("etcd is replaced and healthy").count(), 2, "{outcome}");
    let writes = |text: &str| text.matches(&wrote("etcd")).count();
    assert_eq!(writes(back), writes(forward), "{outcome}");
    assert_eq!(node.read(&manifest), before);
    node.await_doctor_ok();
}

fn steps_in(value: &mut Value) -> Option<&mut Vec<Value>> {
    let mut fields = value.as_object_mut()?.iter_mut();
    fields.find_map(|(name, it)| if name == "steps" { it.as_array_mut() } else { steps_in(it) })
}
