mod addons;
mod cluster;
mod component_config;
mod config;
mod discovery;
mod error;
mod events;
mod host;
#[cfg(test)]
mod kubeadm_fixtures;
mod kubelet;
mod patches;
mod phases;
mod pki;
mod preflight;
mod release;
mod static_pods;
mod stored_config;
mod tokens;
mod wait;
mod workflow;

fn main() {}
