//! `kubeconfig`.

pub mod discovery;
pub mod user;

use clap::Command;

use super::flag::group;

pub fn command() -> Command {
    let about = "Print kubeconfig files for users and for joining nodes";
    group("kubeconfig", about, [user::command(), discovery::command()])
}
