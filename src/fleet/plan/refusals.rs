//! What is wrong with the hosts, whatever there is to do.

use std::collections::HashMap;

use jiff::SignedDuration;

use super::Planner;
use crate::config::Role;
use crate::fleet::survey::{NoAnswer, State, Surveyed};

/// Certificates and Leases are compared with the clock of whoever reads them.
const LARGEST_CLOCK_DIFFERENCE: SignedDuration = SignedDuration::from_secs(30);

pub fn check(planner: &mut Planner<'_>) {
    for (_, host) in planner.hosts() {
        match &host.answer {
            Ok(_) => check_against_file(planner, host),
            Err(no_answer) => check_silent(planner, host, no_answer),
        }
    }
    check_duplicates(planner);
    let control_planes =
        planner.hosts().filter(|(_, it)| it.host.is_present() && it.host.is_control_plane());
    let count = control_planes.count();
    if count == 0 {
        planner.refuse_cluster(
            "the file leaves the cluster without a control-plane node",
            "keep at least one",
        );
    } else if count > 1 && planner.file.config.cluster.control_plane_endpoint.is_none() {
        planner.refuse_cluster(
            "several control-plane nodes need a controlPlaneEndpoint",
            "name a load balancer, or a free address and the addon virtual-ip",
        );
    }
    if let Some(coordinator) = planner.survey.coordinator() {
        check_against_coordinator(planner, &planner.survey.hosts[coordinator]);
    }
}

/// A worker is left out. Without a cluster in sight, a control-plane host may be the one that has it.
fn check_silent(planner: &mut Planner<'_>, host: &Surveyed, no_answer: &NoAnswer) {
    let NoAnswer { report, is_unreachable } = no_answer;
    if !is_unreachable {
        planner.refuse(host, &report.message, report.next_step.as_deref().unwrap_or("fix that"));
    } else if host.host.is_control_plane() && host.host.is_present() {
        planner.refuse(
            host,
            &report.message,
            "check its address, bring it back, or mark it `state: absent` if it is gone for good",
        );
    } else if host.host.is_control_plane() && planner.survey.cluster.is_none() {
        let cause = format!(
            "{}, and no other host has a cluster, so init might start a second one",
            report.message
        );
        planner.refuse(host, cause, "bring it back, or take it out of the file");
    }
}

fn check_against_file(planner: &mut Planner<'_>, host: &Surveyed) {
    let Some(status) = host.status() else { return };
    const REJOIN: &str =
        "correct the file; or mark the host `state: absent`, apply, and add it again";
    if let Some(unfinished) =
        status.unfinished.as_ref().filter(|it| ["restart", "etcd restore"].contains(&&*it.command))
    {
        planner.refuse(
            host,
            format!("`{}` has not finished there", unfinished.command),
            &unfinished.next_step,
        );
    }
    if host.state() == State::Member {
        if let Some(role) = status.role.filter(|role| *role != host.host.role) {
            planner.refuse(host, format!("its role is {role}, not {}", host.host.role), REJOIN);
        }
        if let Some(name) = host.host.name.as_ref().filter(|name| **name != status.node) {
            planner.refuse(
                host,
                format!("it has joined as {}, not as {name}", status.node),
                REJOIN,
            );
        }
    }
    if !host.host.is_present() {
        return;
    }
    let registered =
        status.registration.as_ref().map(|it| &it.addresses).filter(|it| !it.is_empty());
    match (host.host.node_ip, host.identity()) {
        (Some(address), _) if !status.addresses.contains(&address) => {
            planner.refuse(
                host,
                format!("{address} is not one of its addresses"),
                "correct nodeIP",
            );
        }
        (Some(address), _) if registered.is_some_and(|it| !it.contains(&address)) => {
            planner.refuse(
                host,
                format!("it has joined at another address than {address}"),
                REJOIN,
            );
        }
        (_, None) => planner.refuse(
            host,
            "it has no default route, so its address cannot be chosen",
            "give it a nodeIP",
        ),
        (Some(_), Some(identity))
            if host.state() == State::Blank
                && !host.host.is_control_plane()
                && planner.file.node_ips(&identity).is_none() =>
        {
            let cause = "nodeIP does not settle its address of the other family";
            planner.refuse(
                host,
                cause,
                "leave nodeIP out, so that both are those that face the cluster",
            );
        }
        _ => {}
    }
}

/// A host that replaces one that is gone may take its name and address.
fn check_duplicates(planner: &mut Planner<'_>) {
    let mut seen = HashMap::new();
    for (_, host) in planner.hosts() {
        let Some(identity) =
            host.identity().filter(|_| host.host.is_present() || host.state() != State::Blank)
        else {
            continue;
        };
        for (what, value, step) in [
            ("name", identity.name, "give one of them another host name, or a `name`"),
            ("address", identity.address.to_string(), "list each machine once"),
        ] {
            if let Some(other) = seen.insert((what, value.clone()), &host.host.address) {
                planner.refuse(host, format!("{other} has the {what} {value} too"), step);
            }
        }
    }
}

fn check_against_coordinator(planner: &mut Planner<'_>, coordinator: &Surveyed) {
    let ca_of = |host: &Surveyed| host.status()?.cluster.as_ref()?.ca_cert_hash;
    let own = &coordinator.host.address;
    let is_new_cluster = match coordinator.state() {
        State::Blank | State::Resetting => true,
        State::Initialising => ca_of(coordinator).is_none(),
        _ => false,
    };
    for (_, host) in planner.hosts() {
        let (Ok(answer), Ok(reference)) = (&host.answer, &coordinator.answer) else { continue };
        let difference = (answer.clock_offset - reference.clock_offset).abs();
        if difference > LARGEST_CLOCK_DIFFERENCE && host.host.is_present() {
            planner.refuse(
                host,
                format!("its clock is {} s apart from that of {own}", difference.as_secs()),
                "synchronise them, as with chrony",
            );
        }
        let is_set_up = answer.status.role.is_some() && host.state() != State::Resetting;
        match (ca_of(host), ca_of(coordinator)) {
            (Some(ca), Some(wanted)) if ca != wanted && host.state() != State::Resetting => {
                planner.refuse(
                    host,
                    format!("it belongs to another cluster than {own}"),
                    "take it out of the file, or run `kubestrap reset` there",
                );
            }
            (None, Some(_)) if host.state() == State::Member && !host.host.is_present() => {
                let cause = "its files do not tell which cluster it belongs to, so it is not reset";
                planner.refuse(host, cause, "run `kubestrap reset` there yourself");
            }
            _ if is_set_up && is_new_cluster && host.host != coordinator.host => {
                let step = match answer.status.role {
                    Some(Role::ControlPlane) => {
                        "keep it in the cluster until the new control-plane nodes have joined"
                    }
                    _ => "list that cluster's control-plane nodes, or run `kubestrap reset` there",
                };
                planner.refuse(
                    host,
                    "it belongs to a cluster, and no control-plane host that is to stay does",
                    step,
                );
            }
            _ => {}
        }
    }
    if coordinator.state() == State::Joining {
        planner.refuse(
            coordinator,
            "it is joining a cluster, and no control-plane host that is to stay belongs to one",
            "list that cluster's control-plane nodes",
        );
    } else if coordinator.state() == State::Member && planner.survey.cluster.is_none() {
        let problems = coordinator.status().map(|it| it.problems.join("; ")).unwrap_or_default();
        let unfinished = coordinator.status().and_then(|it| it.unfinished.as_ref());
        let step = unfinished.map_or("run `kubestrap doctor`", |it| &it.next_step);
        planner.refuse(
            coordinator,
            format!("the API answers on no control-plane node: {problems}"),
            format!("there, {step}"),
        );
    }
}
