//! kubestrap: turns bare-metal Linux hosts into a Kubernetes cluster.

mod addons;
mod archive;
mod cli;
mod cluster;
mod component_config;
mod config;
mod difference;
mod discovery;
mod error;
mod etcd;
mod events;
mod grpc;
mod health;
mod host;
mod io;
#[cfg(test)]
mod kubeadm_fixtures;
mod kubelet;
mod node;
mod patches;
mod phases;
mod pki;
mod preflight;
mod redaction;
mod release;
mod rollout;
#[cfg(test)]
mod seeded;
mod shared_certificates;
mod static_pods;
mod stored_config;
mod tokens;
mod upgrade;
mod wait;
mod workflow;

use std::process::ExitCode;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    cli::run(std::env::args_os()).await.into()
}
