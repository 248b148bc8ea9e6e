use std::fs;
use std::net::TcpListener;

use serde_json::json;

use super::*;
use crate::config::{Arg, ExtraArgs};
use crate::io::host::cri::{CgroupDriver, RuntimeStatus};
use crate::io::host::{Cgroups, InterfaceAddress, Overlay, ServiceState};
use crate::report::error::Report;
use crate::report::events::Recorder;

fn host() -> Host {
    Host::new(&Recorder::start().0)
}

fn facts(kubelet: &str, flags: &str) -> Facts {
    Facts {
        runtime: Ok(RuntimeStatus { name: "containerd 1.7.24".into(), ..RuntimeStatus::default() }),
        kubelet_version: Ok(Some(kubelet.parse().unwrap())),
        kubelet_service: Ok(None),
        kubelet_flags: flags.parse::<ExtraArgs>().unwrap().0,
        unit_runs_kubelet: true,
        firewalld_runs: false,
        name_addresses: None,
        cgroups: Cgroups { unified: false, controllers: Vec::new() },
        swap_areas: vec!["/swapfile".into()],
    }
}

fn settings<'a>(facts: &'a Facts, configuration: &'a Value) -> kubelet::Settings<'a> {
    kubelet::Settings { facts, configuration: configuration.as_object().unwrap() }
}

fn severity(finding: Option<Finding>) -> Option<Severity> {
    finding.map(|finding| finding.severity)
}

const FAILS: Option<Severity> = Some(Severity::Failure);
const WARNS: Option<Severity> = Some(Severity::Warning);

#[test]
fn a_kubelet_unit_without_the_drop_in_fails_unless_it_runs_another_program() {
    for (flags, unit_runs_kubelet, expected) in
        [("v=2", true, FAILS), ("v=2", false, WARNS), ("config=/config.yaml", true, None)]
    {
        let kubelet_service = Ok(Some(ServiceState { installed: true, ..ServiceState::default() }));
        let facts = Facts { kubelet_service, unit_runs_kubelet, ..facts("v1.34.3", flags) };
        assert_eq!(severity(kubelet::service(&facts)), expected, "{flags}");
    }
}

#[test]
fn a_runtime_that_announces_no_driver_is_warned_of_from_1_35() {
    for (kubelet, announces_driver, expected) in
        [("1.34.9", false, None), ("1.35.0", false, WARNS), ("1.37.0", true, None)]
    {
        let runtime = Ok(RuntimeStatus { announces_driver, ..Default::default() });
        let found = kubelet::runtime_version(&Facts { runtime, ..facts(kubelet, "") });
        assert_eq!(severity(found), expected, "{kubelet}");
    }
}

#[test]
fn an_announced_cgroupfs_fails_on_a_systemd_host_unless_it_is_asked_for() {
    for (announced, configured, has_systemd, expected) in [
        (CgroupDriver::Cgroupfs, "systemd", true, FAILS),
        (CgroupDriver::Cgroupfs, "systemd", false, WARNS),
        (CgroupDriver::Cgroupfs, "cgroupfs", true, None),
        (CgroupDriver::Systemd, "cgroupfs", true, WARNS),
        (CgroupDriver::Systemd, "systemd", true, None),
    ] {
        let status = RuntimeStatus {
            cgroup_driver: Some(announced),
            announces_driver: true,
            ..Default::default()
        };
        let kubelet_service = Ok(has_systemd.then(ServiceState::default));
        let facts = Facts { runtime: Ok(status), kubelet_service, ..facts("1.34.3", "") };
        let found = settings(&facts, &json!({"cgroupDriver": configured})).announced_driver();
        assert_eq!(severity(found), expected, "{announced} {configured} {has_systemd}");
    }
}

#[test]
fn failures_come_together_and_ignored_ones_only_warn() {
    let (events, said) = Recorder::start();
    let host = Host::new(&events);
    let mut checks = Checks::new(&host, &["numcpu".into()]);
    checks.add([Finding::failure("NumCPU", "few")]);
    checks.add([Finding::failure("Mem", "little")]);
    checks.add([Finding::failure("Swap", "on")]);
    let report = Report::from(&checks.finish().unwrap_err());
    assert_eq!(report.code, Code::Preflight);
    assert!(report.message.ends_with(":\n[Mem] little\n[Swap] on"), "{}", report.message);
    assert!(report.next_step.unwrap().ends_with(" --ignore-preflight-errors=Mem,Swap"));
    assert!(said.text().contains("[NumCPU] few (ignored)"));
}

#[test]
fn ignoring_all_or_a_dry_run_turns_failures_into_warnings() {
    let (scratch, (events, said)) = (tempfile::tempdir().unwrap(), Recorder::start());
    let overlay = Overlay::new(Some(scratch.path().into()), scratch.path()).unwrap();
    for (host, ignored) in [(Host::new(&events), "ALL"), (Host::dry_run(&events, overlay), "")] {
        let mut checks = Checks::new(&host, &[ignored.into()]);
        checks.add([Finding::failure("Mem", "little")]);
        checks.finish().unwrap();
    }
    assert_eq!(said.text().matches("[Mem] little").count(), 2);
}

#[test]
fn only_names_that_neither_we_nor_kubeadm_know_draw_a_problem() {
    for known in ["swap", "SystemVerification", "FileExisting-socat", "port-6443", "CreateJob"] {
        assert_eq!(names::problem(known), None);
    }
    for (typed, meant) in [("NumCPUs", "NumCPU"), ("DirAvailabel--data", "DirAvailable--data")] {
        assert!(names::problem(typed).unwrap().ends_with(&format!("did you mean {meant}?")));
    }
}

#[test]
fn swap_fails_only_where_the_kubelet_will_refuse_it() {
    for (flags, configuration, expected) in [
        ("", json!({}), FAILS),
        ("", json!({"failSwapOn": false}), None),
        ("fail-swap-on=False", json!({"failSwapOn": true}), None),
        ("fail-swap-on=false,fail-swap-on=true", json!({"failSwapOn": false}), FAILS),
        ("config-dir=/etc/kubelet.d", json!({}), WARNS),
    ] {
        let found = settings(&facts("1.34.3", flags), &configuration).swap();
        assert_eq!(severity(found), expected, "{flags} {configuration}");
    }
}

#[test]
fn cgroup_v1_fails_on_the_kubelets_that_refuse_it() {
    for (kubelet, configuration, expected) in [
        ("1.34.3", json!({}), None),
        ("1.34.3", json!({"failCgroupV1": true}), FAILS),
        ("1.35.0", json!({}), FAILS),
        ("1.35.0", json!({"failCgroupV1": false}), None),
    ] {
        let found = settings(&facts(kubelet, ""), &configuration).cgroup_version();
        assert_eq!(severity(found), expected, "{kubelet} {configuration}");
    }
}

#[test]
fn a_driver_mismatch_fails_unless_the_kubelet_asks_the_runtime() {
    for (announces_driver, configuration, expected) in [
        (false, json!({"cgroupDriver": "systemd"}), FAILS),
        (false, json!({"cgroupDriver": "cgroupfs"}), None),
        (true, json!({"cgroupDriver": "systemd"}), None),
        (true, json!({"featureGates": {"KubeletCgroupDriverFromCRI": false}}), FAILS),
    ] {
        let cgroup_driver = Some(CgroupDriver::Cgroupfs);
        let runtime = Ok(RuntimeStatus { cgroup_driver, announces_driver, ..Default::default() });
        let found =
            settings(&Facts { runtime, ..facts("1.33.4", "") }, &configuration).cgroup_driver();
        assert_eq!(severity(found), expected, "{announces_driver} {configuration}");
    }
}

#[test]
fn a_kubelet_may_lag_three_minors_and_lead_only_by_a_patch() {
    for (kubelet, expected) in
        [("1.30.9", FAILS), ("1.31.0", None), ("1.34.9", None), ("1.35.0", FAILS)]
    {
        let found = kubelet::version(&facts(kubelet, ""), &"1.34.3".parse().unwrap());
        assert_eq!(severity(found), expected, "{kubelet}");
    }
}

#[test]
fn a_busy_port_names_its_process_and_is_fine_only_when_it_is_ours() {
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = socket.local_addr().unwrap();
    let us =
        std::env::current_exe().unwrap().file_name().unwrap().to_str().unwrap().to_owned().leak();
    let check = |program, wanted, expected_state| {
        ports::free(&host(), &[(program, wanted)], expected_state)
    };

    let found = check("etcd", taken, ExpectedState::Ours);
    assert_eq!(found[0].check, format!("Port-{}", taken.port()));
    assert!(found[0].message.contains(&format!("{us} (process {})", std::process::id())));
    assert_eq!(check(us, taken, ExpectedState::Ours), []);
    assert_eq!(check(us, taken, ExpectedState::Fresh).len(), 1);
    assert_eq!(check("etcd", ([127, 0, 0, 2], taken.port()).into(), ExpectedState::Fresh), []);
}

#[test]
fn lost_and_found_is_not_etcd_data() {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("lost+found")).unwrap();
    fs::create_dir_all(directory.path().join("kept-20300101-120000/member")).unwrap();
    assert_eq!(files::etcd_directory_available(&host(), directory.path()), None);
    fs::create_dir(directory.path().join("member")).unwrap();
    let found = files::etcd_directory_available(&host(), directory.path()).unwrap();
    assert!(found.check.starts_with("DirAvailable--") && !found.check.contains('/'));
}

#[test]
fn an_existing_ca_is_compared_by_its_certificates_not_its_bytes() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("ca.crt");
    let [ours, theirs] =
        ["ours", "theirs"].map(|der| pem::encode(&pem::Pem::new("CERTIFICATE", der)));
    let check = || files::same_ca(&host(), &path, ours.as_bytes());
    assert_eq!(check(), None);
    fs::write(&path, format!("# a comment\n{}", ours.replace("\r\n", "\n"))).unwrap();
    assert_eq!(check(), None);
    for content in [theirs.clone(), format!("{ours}{theirs}"), "junk".into()] {
        fs::write(&path, content).unwrap();
        assert!(check().unwrap().message.starts_with(path.to_str().unwrap()));
    }
}

fn two_interfaces() -> [InterfaceAddress; 2] {
    [("eth0", "192.0.2.10"), ("eth1", "198.51.100.10")].map(|(interface, address)| {
        InterfaceAddress { interface: interface.into(), address: address.parse().unwrap() }
    })
}

#[test]
fn a_foreign_advertise_address_fails_unless_it_looks_deliberate() {
    let (own, foreign) = (two_interfaces(), "203.0.113.1".parse().unwrap());
    let mut cluster = ClusterConfiguration::default();
    assert_eq!(addresses::advertised(&own, own[1].address, &cluster, false), None);
    assert_eq!(severity(addresses::advertised(&own, foreign, &cluster, false)), FAILS);
    assert_eq!(severity(addresses::advertised(&own, foreign, &cluster, true)), WARNS);
    cluster.api_server.component.extra_args.0.push(Arg::new("bind-address", "192.0.2.10"));
    assert_eq!(severity(addresses::advertised(&own, foreign, &cluster, false)), WARNS);
}

#[test]
fn node_ip_is_suggested_when_the_kubelet_would_pick_another_interface() {
    let own = two_interfaces();
    let check =
        |facts: Facts| addresses::node_ip(&facts, &own, Some(own[0].address), own[1].address);
    assert!(check(facts("1.34.3", "")).unwrap().to_string().contains("--node-ip=198.51.100.10"));
    assert_eq!(check(facts("1.34.3", "node-ip=192.0.2.10")), None);
    assert_eq!(
        check(Facts { name_addresses: Some(vec![own[1].address]), ..facts("1.34.3", "") }),
        None
    );
}

#[test]
fn a_proxy_is_shown_without_its_password() {
    assert_eq!(proxy::without_credentials("http://me:p@ss@proxy.test:3128"), "proxy.test:3128");
}
