mod cluster;
mod component_config;
mod config;
mod error;
mod events;
mod host;
mod kubelet;
mod patches;
mod release;
mod static_pods;
mod wait;
mod workflow;

fn main() {}
