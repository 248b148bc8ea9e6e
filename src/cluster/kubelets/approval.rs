//! Whether a kubelet may have the serving certificate that it asks for.
//!
//! A kubelet writes its own Node's addresses. Going by those would let it pose as any other server.

use std::collections::BTreeSet;

use k8s_openapi::api::certificates::v1::CertificateSigningRequestSpec;

use crate::config::{ApiEndpoint, ClusterConfiguration, InventoryHost};
use crate::pki::{AltName, Leaf, RequestedNames};

const USAGES: [&str; 3] = ["digital signature", "server auth", "key encipherment"];

/// The names that the operator's list gives the host. A worker never gets one of the API server's.
pub fn names_of(host: &InventoryHost, cluster: &ClusterConfiguration) -> BTreeSet<AltName> {
    let node_ip = host.node_ip.map(|it| it.to_string());
    let listed =
        [&host.address].into_iter().chain(&host.name).chain(&node_ip).chain(&host.cert_sans);
    let mut names: BTreeSet<_> = listed.map(|it| AltName::from(it.as_str())).collect();
    let api_server = Leaf::ApiServer.profile(cluster, "kubernetes", &ApiEndpoint::default());
    names.retain(|it| host.is_control_plane() || !api_server.alt_names.contains(it));
    names
}

/// Completes "it is not approved, since ...". `None` if it may be.
pub fn objection(
    spec: &CertificateSigningRequestSpec,
    requested: &RequestedNames,
    own: &BTreeSet<AltName>,
) -> Option<String> {
    let (user, usages) =
        (spec.username.clone().unwrap_or_default(), spec.usages.clone().unwrap_or_default());
    let foreign = Vec::from_iter(requested.alt_names.difference(own).map(AltName::to_string));
    let has_usual_usages = usages.iter().all(|it| USAGES.contains(&&**it))
        && USAGES[..2].iter().all(|it| usages.iter().any(|given| given == it));
    let faults = [
        (
            !spec.groups.iter().flatten().any(|it| it == "system:nodes"),
            "it does not come from a node".to_owned(),
        ),
        (
            requested.common_names != [user] || requested.organizations != ["system:nodes"],
            "its subject is not that of the node that asks".to_owned(),
        ),
        (!has_usual_usages, format!("it is for {}", usages.join(", "))),
        (requested.has_other_names, "it has a name that is no DNS name or IP address".to_owned()),
        (requested.alt_names.is_empty(), "it has no names".to_owned()),
        (!foreign.is_empty(), format!("{} is not listed for that host", foreign.join(", "))),
    ];
    faults.into_iter().find_map(|(holds, fault)| holds.then_some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Role;

    type Change = fn(&mut CertificateSigningRequestSpec, &mut RequestedNames);

    #[test]
    fn only_a_nodes_own_request_for_its_listed_names_is_approved() {
        let host = InventoryHost {
            address: "192.0.2.20".into(),
            name: Some("w1".into()),
            cert_sans: vec!["2001:db8::20".into()],
            ..Default::default()
        };
        let cases: [(Change, Option<&str>); 11] = [
            (|_, _| (), None),
            (|spec, _| spec.usages.as_mut().unwrap().push("key encipherment".into()), None),
            (|_, names| names.alt_names.extend(["2001:DB8:0::20".into()]), None),
            (
                |_, names| names.alt_names.extend(["192.0.2.21".into()]),
                Some("192.0.2.21 is not listed"),
            ),
            (|_, names| names.alt_names.clear(), Some("no names")),
            (|_, names| names.has_other_names = true, Some("no DNS name")),
            (|_, names| names.common_names = vec!["system:node:w2".into()], Some("subject")),
            (|_, names| names.organizations.push("system:masters".into()), Some("subject")),
            (|spec, _| spec.groups = None, Some("from a node")),
            (
                |spec, _| spec.usages.as_mut().unwrap().push("client auth".into()),
                Some("client auth"),
            ),
            (|spec, _| drop(spec.usages.as_mut().unwrap().pop()), Some("it is for")),
        ];
        for (change, expected) in cases {
            let (user, nodes) = ("system:node:w1".to_owned(), vec!["system:nodes".to_owned()]);
            let usages = Some(USAGES[..2].iter().map(ToString::to_string).collect());
            let mut spec = CertificateSigningRequestSpec {
                username: Some(user.clone()),
                groups: Some(nodes.clone()),
                usages,
                ..Default::default()
            };
            let alt_names = ["w1".into(), "192.0.2.20".into()].into();
            let mut names = RequestedNames {
                common_names: vec![user],
                organizations: nodes,
                alt_names,
                has_other_names: false,
            };
            change(&mut spec, &mut names);
            let found =
                objection(&spec, &names, &names_of(&host, &ClusterConfiguration::default()));
            assert!(
                found.is_some() == expected.is_some()
                    && found.clone().unwrap_or_default().contains(expected.unwrap_or_default()),
                "{found:?}"
            );
        }
    }

    #[test]
    fn a_worker_cannot_have_a_name_of_the_api_server() {
        let cluster = ClusterConfiguration {
            control_plane_endpoint: "api.test".parse().ok(),
            ..Default::default()
        };
        let host = |role| InventoryHost {
            address: "api.test".into(),
            name: Some("kubernetes".into()),
            role,
            ..Default::default()
        };
        assert_eq!(
            [Role::Worker, Role::ControlPlane].map(|role| names_of(&host(role), &cluster).len()),
            [0, 2]
        );
    }
}
