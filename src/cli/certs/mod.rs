//! `certs`.

pub mod approve_kubelets;
pub mod certificate_key;
pub mod check_expiration;
pub mod generate_csr;
pub mod renew;
pub mod rotate_ca;
pub mod settings;

use std::path::PathBuf;

use clap::Command;

use super::Invocation;
use super::flag::{Flag, group};
use super::flags::{ALLOW_UNKNOWN_FIELDS, CERT_DIR, CONFIG};
use crate::io::host::paths;

const KUBECONFIG_DIR: Flag = Flag::one(
    "kubeconfig-dir",
    "DIR",
    "Where admin.conf and the components' kubeconfigs are kept [default: /etc/kubernetes]",
);
const FLAGS: [Flag; 4] = [CERT_DIR, KUBECONFIG_DIR, CONFIG, ALLOW_UNKNOWN_FIELDS];

pub fn command() -> Command {
    let members = [
        certificate_key::command(),
        check_expiration::command(),
        generate_csr::command(),
        renew::command(),
        rotate_ca::command(),
        approve_kubelets::command(),
    ];
    group("certs", "Check, renew, request and approve certificates, and rotate their CAs", members)
}

fn kubeconfig_directory(invocation: &Invocation) -> PathBuf {
    invocation.arguments.path(KUBECONFIG_DIR).unwrap_or_else(|| paths::KUBERNETES.into())
}
