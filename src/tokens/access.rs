//! The RBAC objects that joining nodes and kubeadm-style certificates rely on.

use anyhow::Result;
use futures::future::try_join_all;

use k8s_openapi::api::core::v1::Namespace;

use crate::cluster::rbac::{
    NODE_TOKEN_GROUP, NODES_GROUP, cluster_binding, cluster_role, group, rule, user,
};
use crate::cluster::{Cluster, SYSTEM, status_of};
use crate::release::Version;
use crate::wait::{Seen, Wait};

const GET_NODES: &str = "kubeadm:get-nodes";

/// Lets a token's bearer look for its Node and get a certificate, and a node renew its own.
pub async fn allow_joins(cluster: &Cluster) -> Result<()> {
    let approval = |kind| format!("system:certificates.k8s.io:certificatesigningrequests:{kind}");
    let bindings = [
        (GET_NODES, GET_NODES, NODE_TOKEN_GROUP),
        ("kubeadm:kubelet-bootstrap", "system:node-bootstrapper", NODE_TOKEN_GROUP),
        ("kubeadm:node-autoapprove-bootstrap", &approval("nodeclient"), NODE_TOKEN_GROUP),
        ("kubeadm:node-autoapprove-certificate-rotation", &approval("selfnodeclient"), NODES_GROUP),
    ]
    .map(|(name, role, members)| cluster_binding(name, role, group(members)));
    cluster.ensure(&cluster_role(GET_NODES, vec![rule("", &["nodes"], &["get"])])).await?;
    try_join_all(bindings.iter().map(|binding| cluster.ensure(binding))).await?;
    Ok(())
}

/// Gives admin.conf its rights. Until then only super-admin.conf can call this.
pub async fn allow_cluster_admins(cluster: &Cluster) -> Result<()> {
    let name = "kubeadm:cluster-admins";
    cluster.ensure(&cluster_binding(name, "cluster-admin", group(name))).await?;
    Ok(())
}

/// Lets the API server reach kubelets, in the releases where its certificate has no group.
pub async fn allow_kubelet_client(cluster: &Cluster, version: &Version) -> Result<()> {
    if version.kubelet_client_uses_binding() {
        let (name, role) = ("kubeadm:apiserver-kubelet-client", "system:kubelet-api-admin");
        cluster.ensure(&cluster_binding(name, role, user("kube-apiserver-kubelet-client"))).await?;
    }
    Ok(())
}

/// A new binding takes a moment to reach the API server's authorizer.
pub async fn await_admin_rights(admin: &Cluster) -> Result<()> {
    let look = async || match admin.get::<Namespace>("", SYSTEM).await {
        Err(error) if status_of(&error) == Some(403) => Ok(Seen::Pending(format!("{error:#}"))),
        result => result.map(|_| Seen::Ready(())),
    };
    Wait::new(admin.events(), "admin.conf to get its rights", admin.timeout()).until(look).await
}
