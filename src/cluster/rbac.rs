//! Short ways to write RBAC objects.

use anyhow::Result;
use k8s_openapi::api::rbac::v1::{
    ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject,
};

use crate::config::BootstrapToken;
use crate::io::kube::{Cluster, meta};

const API_GROUP: &str = "rbac.authorization.k8s.io";
pub const NODE_TOKEN_GROUP: &str = BootstrapToken::DEFAULT_GROUP;
pub const NODES_GROUP: &str = "system:nodes";

pub fn group(name: &str) -> Subject {
    Subject {
        api_group: Some(API_GROUP.to_owned()),
        kind: "Group".to_owned(),
        name: name.to_owned(),
        namespace: None,
    }
}

pub fn user(name: &str) -> Subject {
    Subject { kind: "User".to_owned(), ..group(name) }
}

pub fn service_account(namespace: &str, name: &str) -> Subject {
    Subject {
        api_group: None,
        kind: "ServiceAccount".to_owned(),
        name: name.to_owned(),
        namespace: Some(namespace.to_owned()),
    }
}

pub fn rule(api_group: &str, resources: &[&str], verbs: &[&str]) -> PolicyRule {
    PolicyRule {
        api_groups: Some(owned(&[api_group])),
        resources: Some(owned(resources)),
        verbs: owned(verbs),
        ..PolicyRule::default()
    }
}

pub fn cluster_role(name: &str, rules: Vec<PolicyRule>) -> ClusterRole {
    ClusterRole { metadata: meta("", name), rules: Some(rules), ..ClusterRole::default() }
}

pub fn cluster_binding(name: &str, cluster_role: &str, subject: Subject) -> ClusterRoleBinding {
    ClusterRoleBinding {
        metadata: meta("", name),
        role_ref: reference("ClusterRole", cluster_role),
        subjects: Some(vec![subject]),
    }
}

/// Lets `subjects` get one object of the core API group.
pub fn reader(
    namespace: &str,
    role_name: &str,
    resource: &str,
    object_name: &str,
    subjects: Vec<Subject>,
) -> (Role, RoleBinding) {
    let rule = PolicyRule {
        resource_names: Some(owned(&[object_name])),
        ..rule("", &[resource], &["get"])
    };
    let metadata = meta(namespace, role_name);
    let role = Role { metadata: metadata.clone(), rules: Some(vec![rule]) };
    let role_ref = reference("Role", role_name);
    (role, RoleBinding { metadata, role_ref, subjects: Some(subjects) })
}

pub async fn grant(cluster: &Cluster, (role, binding): (Role, RoleBinding)) -> Result<()> {
    cluster.ensure(&role).await?;
    cluster.ensure(&binding).await.map(drop)
}

fn reference(kind: &str, name: &str) -> RoleRef {
    RoleRef { api_group: API_GROUP.to_owned(), kind: kind.to_owned(), name: name.to_owned() }
}

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(ToString::to_string).collect()
}
