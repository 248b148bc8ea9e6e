//! The RBAC objects that joining nodes and kubeadm-style certificates rely on.

use anyhow::Result;
use futures::future::try_join_all;

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};

use crate::cluster::rbac::{
    NODE_TOKEN_GROUP, NODES_GROUP, cluster_binding, cluster_role, group, rule, user,
};
use crate::config::release::Version;
use crate::io::kube::{Cluster, SYSTEM, status_of};
use crate::io::wait::{PollResult, Wait};

const GET_NODES: &str = "kubeadm:get-nodes";

pub async fn allow_joins(cluster: &Cluster) -> Result<()> {
    let (role, bindings) = join_permissions();
    cluster.ensure(&role).await?;
    try_join_all(bindings.iter().map(|binding| cluster.ensure(binding))).await.map(drop)
}

/// They let a token's bearer look for its Node and get a certificate, and a node renew its own.
pub fn join_permissions() -> (ClusterRole, [ClusterRoleBinding; 4]) {
    let approval = |kind| format!("system:certificates.k8s.io:certificatesigningrequests:{kind}");
    let bindings = [
        (GET_NODES, GET_NODES, NODE_TOKEN_GROUP),
        ("kubeadm:kubelet-bootstrap", "system:node-bootstrapper", NODE_TOKEN_GROUP),
        ("kubeadm:node-autoapprove-bootstrap", &approval("nodeclient"), NODE_TOKEN_GROUP),
        ("kubeadm:node-autoapprove-certificate-rotation", &approval("selfnodeclient"), NODES_GROUP),
    ]
    .map(|(name, role, members)| cluster_binding(name, role, group(members)));
    (cluster_role(GET_NODES, vec![rule("", &["nodes"], &["get"])]), bindings)
}

/// Gives admin.conf its rights. Until then only super-admin.conf can call this.
pub async fn allow_cluster_admins(cluster: &Cluster) -> Result<()> {
    let name = "kubeadm:cluster-admins";
    cluster.ensure(&cluster_binding(name, "cluster-admin", group(name))).await.map(drop)
}

pub async fn allow_kubelet_client(cluster: &Cluster, version: &Version) -> Result<()> {
    if let Some(binding) = kubelet_client_binding(version) {
        cluster.ensure(&binding).await?;
    }
    Ok(())
}

/// It lets the API server reach kubelets, in the releases where its certificate has no group.
pub fn kubelet_client_binding(version: &Version) -> Option<ClusterRoleBinding> {
    let (name, role) = ("kubeadm:apiserver-kubelet-client", "system:kubelet-api-admin");
    version
        .kubelet_client_uses_binding()
        .then(|| cluster_binding(name, role, user("kube-apiserver-kubelet-client")))
}

/// A new binding takes a moment to reach the API server's authorizer.
pub async fn await_admin_rights(admin: &Cluster) -> Result<()> {
    let poll = async || match admin.get::<Namespace>("", SYSTEM).await {
        Err(error) if status_of(&error) == Some(403) => {
            Ok(PollResult::Pending(format!("{error:#}")))
        }
        result => result.map(|_| PollResult::Ready(())),
    };
    Wait::new(admin.events(), "admin.conf to get its rights", admin.timeout()).until(poll).await
}
