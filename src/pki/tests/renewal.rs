//! Renewing the certificates that a node holds.

use super::convergence::Node;
use super::*;
use crate::components::static_pods::Component;
use crate::pki::profile::{Profile, list};
use crate::pki::{Authority, KubeconfigFile, Leaf, Renewable};

/// Gives the names of those that were renewed.
async fn renew_all(node: &Node) -> String {
    let mut renewed = Vec::new();
    for what in Renewable::ALL {
        if node.pki().renew(what, &node.directory).await.unwrap() {
            renewed.push(what.name());
        }
    }
    list(renewed)
}

#[tokio::test]
async fn renewal_changes_keys_and_dates_but_not_what_certificates_say() {
    let mut node = Node::finished().await;
    let (before, admin) = (node.files(), node.user_of("admin.conf"));
    // Issued afresh, these would name another host and lose a group.
    node.cluster.control_plane_endpoint = None;
    node.cluster.kubernetes_version = "1.35.5".parse().unwrap();
    node.cluster.certificate_validity_period = DAY;
    renew_all(&node).await;

    let rewritten =
        Renewable::ALL.map(|what| what.files(&node.directory, &node.directory)).concat();
    for (name, content) in node.files() {
        assert_eq!(content != before[&name], rewritten.contains(&node.path(&name)), "{name}");
        if name.ends_with(".crt") && content != before[&name] {
            let renewed = first(content);
            assert_eq!(renewed.profile, first(&before[&name]).profile);
            assert!(renewed.not_after <= days_from_now(1) && renewed.not_after > days_from_now(0));
            assert!(renewed.belongs_to(&node.key(&name.replace(".crt", ".key"))));
        }
    }
    assert_eq!(node.user_of("admin.conf"), admin);
}

#[test]
fn an_upgrade_reaches_every_certificate_once() {
    let mut reached = Component::ALL.map(Renewable::of).concat();
    reached.extend([KubeconfigFile::Admin, KubeconfigFile::SuperAdmin].map(Renewable::Kubeconfig));
    reached.sort_by_key(|what| what.name());
    assert_eq!(reached, Renewable::ALL);
}

#[tokio::test]
async fn an_expired_certificate_with_the_wrong_key_is_renewed() {
    let node = Node::finished().await;
    let (ca, profile) =
        (node.pki().authority(Authority::Cluster).unwrap(), node.api_server_profile());
    node.write("apiserver.crt", ca.issue(&profile, &new_key(), days_from_now(-3), DAY).unwrap());
    assert!(node.pki().renew(Renewable::Leaf(Leaf::ApiServer), &node.directory).await.unwrap());
    assert_eq!(node.converge().await.unwrap(), "");
}

#[tokio::test]
async fn a_kubeconfig_keeps_its_other_fields_and_its_own_user() {
    let node = Node::finished().await;
    let (ca, key) = (node.pki().authority(Authority::Cluster).unwrap(), new_key());
    let profile = Profile::client("me", Some("us"));
    node.write("me.crt", ca.issue(&profile, &key, days_from_now(0), DAY).unwrap());
    node.write("me.key", key.pem());
    node.write(
        "admin.conf",
        "current-context: c\ncontexts: [{name: c, context: {cluster: c, user: u, namespace: mine}}]\n\
         clusters: [{name: c, cluster: {server: 'https://other.test'}}]\n\
         users: [{name: u, user: {client-certificate: me.crt, client-key: me.key, as: boss}}]\n",
    );
    let admin = Renewable::Kubeconfig(KubeconfigFile::Admin);
    assert!(node.pki().renew(admin, &node.directory).await.unwrap());
    let text = String::from_utf8(node.read("admin.conf")).unwrap();
    assert!(["namespace: mine", "other.test", "as: boss"].iter().all(|kept| text.contains(kept)));
    assert!(!text.contains("me.crt") && !text.contains("me.key"));
    assert_eq!(node.user_of("admin.conf"), profile);
}

#[tokio::test]
async fn what_cannot_be_renewed_here_is_left_with_its_expiry_date() {
    let node = Node::finished().await;
    node.remove(&["ca.key", "etcd/ca.key", "super-admin.conf"]);
    assert_eq!(renew_all(&node).await, "front-proxy-client");
    let (said, expiry) = (node.said.text(), first(node.read("apiserver.crt")).not_after);
    assert!(
        said.contains(&format!("apiserver.crt: its CA is external; it is valid until {expiry}"))
    );
    assert!(said.contains("super-admin.conf: it is not on this node"));
}

#[tokio::test]
async fn only_names_that_a_configuration_asked_for_are_ever_dropped() {
    let mut node = Node::new();
    node.cluster.api_server.cert_sans = vec!["by-hand.test".into(), "old.test".into()];
    node.pki().ensure_authority(Authority::Cluster).await.unwrap();
    node.pki().ensure_leaf(Leaf::ApiServer, node.name, &node.local).await.unwrap();
    node.cluster.api_server.cert_sans = vec!["old.test".into()];
    let earlier = [node.cluster.clone()];
    node.cluster.api_server.cert_sans = vec!["new.test".into()];
    let changes = || node.pki().name_changes(node.name, &node.local, &earlier).unwrap();

    assert_eq!(list(changes()), "+new.test -old.test");
    node.host.write_all(&node.pki().reissue(&changes()[0]).unwrap().files).unwrap();
    assert!(changes().is_empty());
    assert!(list(first(&node.files()["apiserver.crt"]).profile.alt_names).contains("by-hand.test"));
}
