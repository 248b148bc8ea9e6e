//! The files of the programs that make up a node: static Pods, the kubelet, and patches to both.

pub mod component_config;
pub mod kubelet;
pub mod patches;
pub mod static_pods;
