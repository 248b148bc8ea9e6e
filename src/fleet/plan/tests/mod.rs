//! The plan, for every kind of host that a survey can find.

mod bundle;
mod case;
mod procedures;

use serde_json::json;

use super::*;
use crate::config::Role;
use crate::fleet::remote::UPLOADED;
use crate::fleet::survey::Member;
use case::{Case, address_of, usual};

#[test]
fn blank_hosts_get_one_init_and_a_finished_cluster_gets_nothing() {
    let blank = Case::blank("w1 cp1 cp2", "1.34.1");
    blank.gives(&[
        "cp1: prepare with kubelet v1.34.1",
        "cp1: init a new cluster",
        "w1, cp2: prepare with kubelet v1.34.1",
        "w1, cp2: join",
    ]);
    blank.interrupted("cp2", "init").gives(&[
        "cp2: prepare with kubelet v1.34.1",
        "cp2: init a new cluster",
        "w1, cp1: prepare with kubelet v1.34.1",
        "w1, cp1: join",
    ]);
    usual().gives(&[]);
    usual().off("w1").gives(&[]);
}

#[test]
fn no_host_that_may_have_a_cluster_allows_an_init() {
    let blank = || Case::blank("cp1 cp2 w1", "1.34.1");
    blank().off("cp1").is_refused("cp1: unreachable");
    blank().off("cp1").absent("cp1").is_refused("init might start a second one");
    blank().with("w1", json!({"role": "worker"})).is_refused("w1: it belongs to a cluster");
    blank()
        .with("cp1", json!({"role": "control-plane"}))
        .absent("cp1")
        .is_refused("cp1: it belongs to a cluster");
    blank()
        .with("cp2", json!({"role": "control-plane"}))
        .is_refused("the API answers on no control-plane node");
    blank().interrupted("cp1", "join").absent("cp2").is_refused("it is joining a cluster");
}

#[test]
fn the_dead_go_first_and_the_living_last() {
    let joins = "cp4: prepare with kubelet v1.34.1";
    usual().off("cp1").absent("cp1").and("cp4").gives(&[
        joins,
        "cp1: remove cp1 from the cluster",
        "cp4: join",
    ]);
    usual().absent("cp1").and("cp4").gives(&[
        joins,
        "cp4: join",
        "cp1: drain, reset (deleting its data), remove cp1 from the cluster",
    ]);
    usual().wiped("cp1").gives(&[
        "cp1: prepare with kubelet v1.34.1",
        "cp1: remove cp1 from the cluster",
        "cp1: join",
    ]);
    usual().and("w2").absent("w2").gives(&[]);
    let mut unlisted = usual();
    unlisted.survey.hosts.pop();
    unlisted.gives(&[]);
    assert_eq!(unlisted.plan().warnings[0].0, "node-not-listed");
}

#[test]
fn an_absent_entry_removes_no_other_machines_node() {
    let without_w1 = |mut case: Case| {
        case.survey.hosts.remove(3);
        case
    };
    let namesake = usual().and("w2").with("w2", json!({"node": "w1"})).absent("w2");
    without_w1(namesake).gives(&[]);
    let dead = || {
        usual()
            .and("w2")
            .off("w2")
            .absent("w2")
            .change("w2", |it| it.host.name = Some("w1".to_owned()))
    };
    dead().gives(&[]);
    dead().off("w1").gives(&[]);
    without_w1(dead()).is_refused("may be another machine");
    let healthy_elsewhere = usual().wiped("cp2").cluster(|it| it.members[1].healthy = Some(true));
    healthy_elsewhere.is_refused("member cp2 is healthy");
    usual()
        .absent("w1")
        .with("w1", json!({"cluster": {"caCertHash": null}}))
        .is_refused("so it is not reset");
}

#[test]
fn a_node_is_drained_unless_its_kubelet_is_known_to_be_down() {
    let leaves = "reset (deleting its data), remove w1 from the cluster";
    usual()
        .absent("w1")
        .with("w1", json!({"registration": null}))
        .gives(&[&format!("w1: drain, {leaves}")]);
    usual()
        .absent("w1")
        .with("w1", json!({"kubelet": {"healthy": false}}))
        .gives(&[&format!("w1: {leaves}")]);
    assert_eq!(usual().off("w1").and("w2").off("w2").and("w3").plan().newcomers, [4, 5]);
}

#[test]
fn kubestrap_is_installed_only_on_the_way_to_something_else() {
    let without =
        usual().change("w1", |it| it.answer.as_mut().ok().unwrap().program = UPLOADED.to_owned());
    without.gives(&[]);
    without.and("w2").gives(&[
        "w1: install kubestrap",
        "w2: prepare with kubelet v1.34.1",
        "w2: join",
    ]);
}

/// Every combination of a state and a wish for three control-plane hosts.
#[test]
fn no_plan_takes_a_member_from_an_etcd_that_needs_it() {
    let faults: [fn(Case, &str) -> Case; 4] =
        [|case, _| case, Case::member_down, Case::off, Case::wiped];
    let mut accepted = 0;
    for number in 0..8_usize.pow(3) {
        let mut case = usual();
        for (place, name) in ["cp1", "cp2", "cp3"].into_iter().enumerate() {
            let choice = number >> (3 * place) & 7;
            case = faults[choice & 3](case, name);
            case = if choice & 4 == 0 { case } else { case.absent(name) };
        }
        let plan = case.plan();
        if !plan.refusals.is_empty() {
            continue;
        }
        accepted += 1;
        let mut members = case.survey.cluster.unwrap().members;
        for task in plan.batches.iter().flat_map(|batch| &batch.tasks) {
            assert!(!task.steps.contains(&Step::Init), "case {number}");
            if task.steps.iter().any(|step| matches!(step, Step::Reset | Step::Remove(_))) {
                let has_quorum = |members: &[Member]| {
                    members.iter().filter(|it| it.healthy == Some(true)).count() > members.len() / 2
                };
                assert!(has_quorum(&members), "case {number}");
                members.retain(|it| it.id != task.host.to_string());
                assert!(has_quorum(&members), "case {number}");
            }
        }
    }
    assert!(accepted > 30, "{accepted}");
}

#[test]
fn hosts_that_do_not_fit_the_file_or_each_other_are_refused() {
    let other_ca = json!({"cluster": {"caCertHash": format!("sha256:{}", "2".repeat(64))}});
    let late = |host: &mut Surveyed| {
        host.answer.as_mut().ok().unwrap().clock_offset = SignedDuration::from_secs(-90)
    };
    for (case, cause) in [
        (usual().with("w1", other_ca), "w1: it belongs to another cluster than cp1"),
        (usual().change("w1", late), "w1: its clock is 90 s apart"),
        (usual().and("w2").with("w2", json!({"node": "w1"})), "w2: w1 has the name w1 too"),
        (
            usual().and("w2").change("w2", |it| it.host.node_ip = Some(address_of(3))),
            "w2: w1 has the address 10.0.0.4 too",
        ),
        (usual().change("w1", |it| it.host.role = Role::ControlPlane), "its role is worker"),
        (usual().change("w1", |it| it.host.name = Some("other".to_owned())), "it has joined as w1"),
        (usual().absent("cp1").absent("cp2").absent("cp3"), "without a control-plane node"),
        (usual().member_down("cp2").and("cp4"), "quorum while cp2 is down"),
        (usual().interrupted("cp2", "etcd restore"), "`etcd restore` has not finished"),
        (usual().cluster(|it| drop(it.members.pop())), "cp3: it was removed from the cluster"),
        (usual().wanting("1.34.0"), "downgrade"),
        (usual().wanting("1.35.0").member_down("cp3"), "quorum while cp3 is down"),
        (usual().wanting("1.35.0").absent("cp3"), "cp3 would be left out of the upgrade"),
    ] {
        case.is_refused(cause);
    }
}

#[test]
fn workers_sit_out_the_hops_that_they_may() {
    let mut expected = Vec::new();
    for minor in 32..=35 {
        let version = format!("v1.{minor}.1");
        expected.push(format!("cp1: upgrade the cluster to {version}"));
        expected.push("cp2: upgrade the node".to_owned());
        expected.push(format!(
            "cp1, cp2 (1 at a time): drain, prepare with kubelet {version}, uncordon"
        ));
        expected.extend((minor >= 34).then(|| {
            format!("w1: drain, upgrade the node, prepare with kubelet {version}, uncordon")
        }));
    }
    Case::running("cp1 cp2 w1", "1.31.1")
        .wanting("1.35.1")
        .gives(&Vec::from_iter(expected.iter().map(String::as_str)));
}

#[test]
fn an_interrupted_upgrade_goes_on_where_it_was() {
    let begun = Case::running("cp1 cp2", "1.33.1").wanting("1.34.1").interrupted("cp2", "upgrade");
    let begun = begun.with("cp2", json!({"unfinished": {"kubernetesVersion": "1.34.1"}}));
    let lines = begun.plan().lines(&begun.survey);
    assert_eq!(lines[1..3], ["cp2: upgrade the cluster to v1.34.1", "cp1: upgrade the node"]);

    let cordoned_by = |owner| json!({"registration": {"cordoned": true, "cordonOwner": owner}});
    usual().with("w1", cordoned_by(CORDON_OWNER)).gives(&["w1: uncordon"]);
    usual().with("w1", cordoned_by("someone")).gives(&[]);
    let not_restarted = usual().with("w1", json!({"registration": {"kubeletVersion": "1.33.1"}}));
    not_restarted.gives(&["w1: drain, upgrade the node, prepare with kubelet v1.34.1, uncordon"]);
}

#[test]
fn settings_labels_and_certificates_reach_the_hosts_that_they_concern() {
    let changed = |line: &str| usual().cluster(|it| it.changes.push(line.to_owned()));
    changed("addon coredns: install").gives(&["cp1: reconfigure the cluster"]);
    changed("maxPods: 5").gives(&[
        "cp1: reconfigure the cluster",
        "cp2, cp3 (1 at a time): reconfigure",
        "w1: reconfigure",
    ]);
    usual()
        .with("cp2", json!({"drift": {"changes": ["x"], "handEdits": []}}))
        .gives(&["cp2: reconfigure"]);
    usual().with("cp2", json!({"drift": {"changes": [], "handEdits": ["x"]}})).gives(&[]);
    usual()
        .change("w1", |it| it.host.labels = [("a".into(), "b".into())].into())
        .gives(&["w1: set labels and taints"]);
    let untainted = usual().with("cp2", json!({"registration": {"taints": []}}));
    untainted.gives(&["cp2: set labels and taints"]);
    untainted.change("cp2", |it| it.host.taints = Some(Vec::new())).gives(&[]);
    let expiring =
        |name| json!({"certificates": [{"name": name, "expires": "1970-01-09T00:00:00Z"}]});
    usual().with("cp3", expiring("apiserver")).gives(&["cp3: renew certificates"]);
    usual().with("cp3", expiring("etcd-ca")).gives(&[]);
}
