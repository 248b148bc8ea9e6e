//! What `init` returns.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::cluster::tokens::JoinCommand;
use crate::config::Role;
use crate::config::release::Version;
use crate::config::{CaPin, Endpoint};
use crate::report::result::CommandResult;

// Playbooks search for these words, and count the lines from there to a command.
const SUCCESS_MARKER: &str = "Your Kubernetes control-plane has initialized successfully!";
const WORKER_MARKER: &str =
    "Then you can join any number of worker nodes by running the following on each as root:";
const CONTROL_PLANE_MARKER: &str = "You can now join any number of control-plane nodes";

/// A secret that is withheld is null, as is each command that would hold it.
#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InitResult {
    pub node: String,
    pub role: Role,
    #[schemars(with = "Option<String>")]
    pub kubernetes_version: Option<Version>,
    /// The path of admin.conf.
    pub kubeconfig: Option<String>,
    /// Where nodes join.
    pub endpoint: Option<Endpoint>,
    pub token: Option<String>,
    /// Null for a token that lasts for ever.
    #[schemars(with = "Option<String>")]
    pub token_expires: Option<Timestamp>,
    pub ca_cert_hash: Option<CaPin>,
    /// Null without --upload-certs.
    pub certificate_key: Option<String>,
    pub worker_join_command: Option<String>,
    /// Null without a controlPlaneEndpoint.
    pub control_plane_join_command: Option<String>,
    #[serde(skip)]
    pub instructions: Option<Instructions>,
}

pub struct Instructions {
    pub command: JoinCommand,
    /// Only such a cluster can have more control-plane nodes.
    pub has_shared_endpoint: bool,
    pub is_dry_run: bool,
}

impl CommandResult for InitResult {
    const SHOWS_SECRETS: bool = true;

    fn text(&self) -> Option<String> {
        let Instructions { command, has_shared_endpoint, is_dry_run } =
            self.instructions.as_ref()?;
        let admin = shlex::try_quote(self.kubeconfig.as_ref()?).ok()?;
        let headline = if *is_dry_run { "The dry run is complete." } else { SUCCESS_MARKER };
        let control_planes =
            if *has_shared_endpoint { control_plane_section(command) } else { String::new() };
        Some(format!(
            "\n{headline}\n\nTo start using your cluster as root:\n\n  export KUBECONFIG={admin}\n\n\
             Or as another user:\n\n  mkdir -p $HOME/.kube\n  sudo cp -i {admin} $HOME/.kube/config\n  \
             sudo chown $(id -u):$(id -g) $HOME/.kube/config\n\n\
             Nodes become Ready once they have a Pod network (CNI).\n\n\
             {control_planes}{WORKER_MARKER}\n\n{}",
            command.multi_line(Role::Worker)
        ))
    }
}

fn control_plane_section(command: &JoinCommand) -> String {
    let upload = format!("`{} init phase upload-certs --upload-certs`", command.program);
    // Scripts take the word after the key's flag, so that flag appears only with a key.
    let (how, advice) = match command.certificate_key {
        Some(_) => (
            "running the following command on each as root:",
            format!(
                "The key opens the cluster's CAs, so keep it secret. It works for two hours;\nafter that, {upload} prints another."
            ),
        ),
        None => (
            "by copying certificate\nauthorities, sa.key and sa.pub to each, and then running this there as root:",
            format!("To spare the copying, {upload}\nprints a key with which a node fetches them."),
        ),
    };
    let command = command.multi_line(Role::ControlPlane);
    format!("{CONTROL_PLANE_MARKER} {how}\n\n  {command}\n\n{advice}\n\n")
}
