use serde_json::json;

use super::ownership::Comparison::{Different, Missing, NotRecorded, Same};
use super::*;
use crate::components::static_pods::Component;
use crate::report::events::Recorder;

fn parse(bytes: &[u8]) -> Result<Record> {
    Record::parse(&Host::new(&Recorder::start().0), bytes)
}

fn format_one(name: &str) -> (Value, Record) {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
    let bytes = std::fs::read(directory.join(name).join("record.json")).unwrap();
    (serde_json::from_slice(&bytes).unwrap(), parse(&bytes).unwrap())
}

#[test]
fn format_one_opens_whole_and_survives_being_written_again() {
    for (name, unfinished) in [
        ("finished", None),
        ("init", Some("init")),
        ("join", Some("join")),
        ("reset", Some("reset")),
        ("restore", Some("etcd restore")),
        ("reconfigure", Some("reconfigure")),
        ("upgrade", Some("upgrade")),
    ] {
        let (old, migrated) = format_one(name);
        let record = Record { format_version: FORMAT_VERSION, ..migrated };
        let record = parse(&serde_json::to_vec(&record).unwrap()).unwrap();
        assert_eq!(record.in_progress.as_ref().map(InProgress::command), unfinished, "{name}");
        let new = serde_json::to_value(&record).unwrap();
        for field in ["caFile", "configuration", "tokens", "certificateKey", "patches", "manifests"]
        {
            assert_eq!(new[field], old[field], "{name}: {field}");
        }
        assert_eq!(new["caPins"], json!([old["ca"]]));
    }
}

#[test]
fn a_newer_format_is_refused_rather_than_misread() {
    let error = parse(br#"{"formatVersion": 3}"#).err().unwrap();
    assert!(error.to_string().contains("newer kubestrap"));
}

#[test]
fn a_record_outlives_a_change_of_ca_but_not_a_reset() {
    for (node_id, ca, node_is_in_use, expected) in [
        (Same, Different, true, Owner::ThisNode),
        (Same, Missing, true, Owner::ThisNode),
        (Same, NotRecorded, false, Owner::ThisNode),
        (Missing, Same, true, Owner::ThisNode),
        (NotRecorded, Same, true, Owner::ThisNode),
        (NotRecorded, Missing, true, Owner::ThisNode),
        (NotRecorded, Missing, false, Owner::EarlierCluster),
        (Missing, Missing, false, Owner::EarlierCluster),
        (Missing, Different, true, Owner::EarlierCluster),
        (NotRecorded, Different, true, Owner::Unknown),
        (Different, Different, true, Owner::Unknown),
        (Missing, Missing, true, Owner::Unknown),
    ] {
        let owner = Evidence { node_id, ca, node_is_in_use }.owner();
        assert_eq!(owner, expected, "{node_id:?} {ca:?} {node_is_in_use}");
    }
}

#[test]
fn what_may_change_the_data_is_irreversible() {
    let pod = |image: &str, flag: &str| json!({"spec": {"containers": [{"image": image, "command": [flag]}]}});
    let of = |component, live: Value, next: Value| {
        Step::replace("", component, &live, &next).reversibility
    };
    let etcd = |from: &str, to: &str| of(Component::Etcd, pod(from, "--a=1"), pod(to, "--a=2"));
    assert_eq!(etcd("etcd:3.5.21-0", "etcd:3.5.21-0"), Reversibility::Always);
    assert_eq!(etcd("etcd:3.5.16-0", "etcd:3.5.21-0"), Reversibility::UntilHealthy);
    assert_eq!(etcd("etcd:3.5.21-0", "etcd:3.6.4-0"), Reversibility::UntilStarted);
    assert_eq!(etcd("etcd:mine", "etcd:yours"), Reversibility::UntilStarted);

    let api_server = |from: &str, to: &str| of(Component::ApiServer, pod("a", from), pod("b", to));
    let (one, two) = ("--encryption-provider-config=/one", "--encryption-provider-config=/two");
    assert_eq!(api_server("", one), Reversibility::UntilStarted);
    assert_eq!(api_server(one, two), Reversibility::UntilStarted);
    assert_eq!(api_server(one, one), Reversibility::Always);
    assert_eq!(api_server(one, ""), Reversibility::Always);
}
