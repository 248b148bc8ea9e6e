//! kubestrap: turns bare-metal Linux hosts into a Kubernetes cluster.

mod cli;
mod cluster;
mod components;
mod config;
mod etcd;
mod fleet;
mod io;
mod node;
mod phases;
mod pki;
mod report;
mod rollout;
mod workflow;

use std::process::ExitCode;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    cli::run(std::env::args_os()).await.into()
}
