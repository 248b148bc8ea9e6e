use super::*;
use crate::cluster::nodes::Cordon;
use crate::config::kubeadm_fixtures as fixtures;

/// As seen from `cp2`.
fn input(stored: &str, nodes: &[(&str, &str, &str)]) -> PlanInput {
    PlanInput {
        program: "kubestrap",
        survey: Survey::sample(nodes),
        stored: fixtures::config("plain", stored).cluster,
        own_node: "cp2".into(),
        installed_kubelet: None,
        has_prepared_kubelet: false,
        allowed: Allowed::default(),
        upgrade_etcd: true,
        ignored_checks: Vec::new(),
        patches_directory: None,
    }
}

fn offered(input: &PlanInput) -> Vec<String> {
    input.candidates().iter().map(|(version, _)| version.to_string()).collect()
}

fn lines(input: &PlanInput, target: &str) -> Vec<String> {
    let (steps, _) = commands::steps(input, &target.parse().unwrap());
    let of =
        |step: &Step| Vec::from_iter(step.commands.iter().map(|it| format!("{}: {it}", step.node)));
    steps.iter().flat_map(of).collect()
}

#[test]
fn offers_are_the_tables_newest_patches_and_a_newer_installed_kubelet() {
    let mut settled = input("v1.33.4", &[("cp2", "v1.33.4", "v1.33.4")]);
    assert_eq!(offered(&settled), ["v1.34.10", "v1.33.12"]);
    settled.installed_kubelet = Some(Version::new(1, 34, 3));
    assert_eq!(offered(&settled), ["v1.34.3", "v1.34.10", "v1.33.12"]);
    assert!(offered(&input("v1.37.0", &[("cp2", "v1.37.0", "v1.37.0")])).is_empty());
}

#[test]
fn an_upgrade_that_was_begun_is_offered_first() {
    for stored in ["v1.33.4", "v1.34.3"] {
        assert_eq!(offered(&input(stored, &[("cp2", "v1.34.3", "v1.33.4")]))[0], "v1.34.3");
    }
}

#[test]
fn every_control_plane_moves_before_any_kubelet_starting_here() {
    let nodes =
        [("cp1", "v1.33.4", "v1.34.3"), ("cp2", "v1.33.4", "v1.33.4"), ("a", "", "v1.33.4")];
    let mut input = input("v1.33.4", &nodes);
    input.survey.nodes[2].os_image = "Rocky Linux 9.5 (Blue Onyx)".into();
    input.survey.nodes[2].cordon = Some(Cordon::SomeoneElse);
    (input.upgrade_etcd, input.patches_directory) = (false, Some("/my patches".into()));
    let expected = [
        "cp2: kubestrap upgrade apply v1.34.3 --etcd-upgrade=false --patches='/my patches'",
        "cp1: kubestrap upgrade node --etcd-upgrade=false",
        "cp2: kubestrap node drain cp2 --keep-local-pods",
        r"cp2: find /etc/apt/sources.list.d -type f -exec sed -i -E 's|(core:?/stable:?/)v1\.[0-9]+|\1v1.34|' {} +",
        "cp2: apt-get update",
        "cp2: apt-get install -y --allow-change-held-packages 'kubelet=1.34.3-*'",
        "cp2: apt-mark hold kubelet",
        "cp2: systemctl daemon-reload && systemctl restart kubelet",
        "cp2: kubestrap node uncordon cp2 --kubelet-version v1.34.3",
        "a: kubestrap upgrade node",
        "cp2: kubestrap node drain a --keep-local-pods",
        r"a: find /etc/yum.repos.d -type f -exec sed -i -E 's|(core:?/stable:?/)v1\.[0-9]+|\1v1.34|' {} +",
        "a: dnf install -y --refresh --setopt=disable_excludes=kubernetes 'kubelet-1.34.3-*'",
        "a: systemctl daemon-reload && systemctl restart kubelet",
        "cp2: # it was cordoned already: kubestrap node uncordon a --kubelet-version v1.34.3",
    ];
    assert_eq!(lines(&input, "1.34.3"), expected);
}

#[test]
fn what_is_done_is_left_out() {
    let nodes =
        [("cp1", "v1.34.1", "v1.34.3"), ("cp2", "v1.34.3", "v1.34.3"), ("a", "", "v1.34.3")];
    assert_eq!(lines(&input("v1.34.3", &nodes), "1.34.3"), ["cp1: kubestrap upgrade node"]);
    let mut drained = input("v1.34.3", &nodes);
    drained.survey.nodes[2].cordon = Some(Cordon::Kubestrap);
    assert_eq!(
        lines(&drained, "1.34.3")[1..],
        ["cp2: kubestrap node uncordon a --kubelet-version v1.34.3"]
    );
}

#[test]
fn a_patch_release_keeps_its_repository_and_an_unknown_system_gets_no_guess() {
    let (old, new) = (Version::new(1, 34, 1), Version::new(1, 34, 3));
    assert_eq!(packages::install("Ubuntu 24.04.1 LTS", Some(&old), &new)[0], "apt-get update");
    for system in ["Flatcar Container Linux", "Fedora CoreOS 41"] {
        assert!(
            matches!(&packages::install(system, Some(&old), &new)[..], [it, _] if it.starts_with('#'))
        );
    }
}

#[test]
fn a_control_plane_that_is_not_ready_is_in_the_way_unless_ignored() {
    let mut input = input("v1.33.4", &[("cp2", "v1.33.4", "v1.33.4")]);
    input.survey.nodes[0].is_ready = false;
    let target = input.stored.upgraded_to(&Version::new(1, 34, 3));
    let offers = vec![input.outline(&target, "as asked")];
    let text = Plan { cluster_version: Version::new(1, 33, 4), offers }.to_text("kubestrap", "");
    assert!(text.ends_with("--ignore-preflight-errors=ControlPlaneNodesReady\n"), "{text}");
    input.ignored_checks = vec!["controlplanenodesready".into()];
    let offer = input.outline(&target, "");
    assert_eq!((offer.problems.len(), offer.warnings.len()), (0, 1));
}

#[test]
fn a_newer_etcd_is_shown_as_staying() {
    for (running, expected) in [("3.5.21-0", "3.6.5-0"), ("3.6.8-0", "3.6.8-0")] {
        let mut input = input("v1.33.4", &[("cp2", "v1.33.4", "v1.33.4")]);
        input.survey.nodes[0].images.insert("etcd".into(), format!("r:5000/etcd:{running}"));
        let moves = input.moves(&input.stored.upgraded_to(&Version::new(1, 34, 3)));
        assert_eq!((&moves[0].current[..], &moves[0].target[..]), (running, expected));
    }
}

#[test]
fn five_thousand_workers_get_their_steps_once_for_each_kind() {
    let names: Vec<_> = (0..5000).map(|number| format!("w{number}")).collect();
    let workers = names.iter().map(|name| (name.as_str(), "", "v1.33.4"));
    let nodes: Vec<_> = [("cp2", "v1.33.4", "v1.33.4")].into_iter().chain(workers).collect();
    let (mut input, version) = (input("v1.33.4", &nodes), Version::new(1, 34, 3));
    input.survey.nodes[1..6].iter_mut().for_each(|it| it.os_image = "Rocky Linux 9".into());
    let mut offer = input.outline(&input.stored.upgraded_to(&version), "as asked");
    (offer.steps, offer.groups) = commands::steps(&input, &version);
    assert_eq!(offer.rows()[4..], [["5000 workers", "kubelet", "v1.33.4", "v1.34.3"]]);
    let text = Plan { cluster_version: version, offers: vec![offer] }.to_text("kubestrap", "");
    assert!(text.lines().count() < 50, "{text}");
    for expected in [
        "these 4995 workers in turn",
        "shows with v1.33.4 on Debian GNU/Linux 13",
        "\n# w0 w1 w2 w3 w4\n",
        "  apt-get update &&\n",
        "  kubestrap node drain \"${NODE:?}\" --keep-local-pods\n",
    ] {
        assert!(text.contains(expected), "no {expected:?} in {text}");
    }
}
