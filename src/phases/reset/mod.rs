//! `reset`: takes Kubernetes off this node.
//!
//! Whatever says where something is goes after that thing, so a killed reset can be run again.

mod cleanup_node;
mod disposable;
mod leftovers;
mod manifest;
mod pods;
mod preflight;
mod remove_etcd_member;

use std::path::PathBuf;

use crate::config::ResetConfiguration;
use crate::workflow::{Phase, Workflow};

const REMOVE_ETCD_MEMBER: &str = "remove-etcd-member";
const CLEANUP_NODE: &str = "cleanup-node";

pub struct Reset {
    pub config: ResetConfiguration,
    /// Leads to the cluster's stored configuration, if the cluster still answers.
    pub kubeconfig: PathBuf,
}

type Context = crate::workflow::Context<Reset>;

pub fn workflow() -> Workflow<Reset> {
    Workflow::new(vec![
        Phase::new("preflight", "Check for root, and ask before going on", preflight::run),
        Phase::new(
            REMOVE_ETCD_MEMBER,
            "Stop this node's etcd and delete its data",
            remove_etcd_member::run,
        ),
        Phase::new(
            CLEANUP_NODE,
            "Stop the kubelet, and remove its Pods, mounts and files",
            cleanup_node::run,
        ),
    ])
}
