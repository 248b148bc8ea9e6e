//! `operation begin`: checks this node, makes the new keys, and stores the operation.

use std::time::Duration;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::local_node::LocalNode;
use super::progress::Progress;
use super::{encryption, endpoint, rotation};
use crate::cluster::operation::{Operation, Procedure, Request};
use crate::components::static_pods::Component;
use crate::etcd::Etcd;
use crate::node::{self, health::ComponentWatch};
use crate::report::error::{Code, Failure};
use crate::report::result::CommandResult;
use crate::workflow::{CommandInput, Phase, Workflow};

/// A component may just be restarting.
const RESTART_TIME: Duration = Duration::from_secs(30);

pub struct Begin {
    pub node: LocalNode,
    pub request: Request,
    pub installs_packages: bool,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BeginResult {
    #[serde(flatten)]
    pub progress: Progress,
    /// Whether the cluster had this operation already.
    pub resumed: bool,
    /// What the operator has to know beforehand, as lines for people.
    pub notes: Vec<String>,
    /// The ConfigMaps and workloads that name an endpoint which is given up.
    pub old_endpoint_users: Vec<String>,
    /// Of what the operation replaces. It has to be the same on every control-plane node.
    pub fingerprint: String,
}

impl CommandResult for BeginResult {
    fn text(&self) -> Option<String> {
        let lines = Vec::from_iter(
            self.notes
                .iter()
                .cloned()
                .chain(self.progress.operation.as_ref().and(self.progress.text())),
        );
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}

impl CommandInput for Begin {
    type Result = BeginResult;
}

type Context = crate::workflow::Context<Begin>;

pub fn workflow() -> Workflow<Begin> {
    Workflow::new(vec![Phase::new(
        "begin",
        "Check this node, make any new keys, and store the operation in the cluster",
        begin,
    )])
}

async fn begin(context: &Context) -> Result<()> {
    let Begin { node, request, .. } = &context.input;
    let stored = Operation::read(&node.api).await?;
    context.result().resumed = stored.is_some();
    let mut operation = match stored {
        Some(other) if other.request != *request => bail!(other.status().refusal()),
        Some(stored) => stored,
        None => {
            let Some(procedure) = draft(context).await? else { return Ok(()) };
            require_settled_node(node).await?;
            let operation = Operation::new(request.clone(), procedure);
            require_a_node_for_each_member(node, &operation).await?;
            operation
        }
    };
    let notes = match &operation.procedure {
        Procedure::Encryption { .. } => encryption::notes(node)?,
        Procedure::Rotation(it) => rotation::notes(node, &operation, it).await?,
        Procedure::Endpoint(it) => {
            let users = endpoint::users_of(node, &it.from).await?;
            context.result().old_endpoint_users.clone_from(&users);
            endpoint::notes(node, it, &users)?
        }
    };
    context.result().notes = notes;
    let is_new = !context.result().resumed;
    if is_new {
        context.host.perform("begin the operation", store(node, &mut operation)).await?;
    }
    let progress = Progress::of(&node.api, Some(&operation)).await?;
    context.result().progress = progress;
    Ok(())
}

/// Without its new keys. `None` if the cluster is as was asked already.
async fn draft(context: &Context) -> Result<Option<Procedure>> {
    let Begin { node, request, installs_packages } = &context.input;
    let drafted = match request {
        Request::Encrypt | Request::RotateKey => encryption::draft(node, request).await?,
        Request::RotateCa { only } => Some(rotation::draft(node, only).await?),
        Request::ChangeEndpoint { to, virtual_ip } => {
            endpoint::draft(node, to, *virtual_ip, *installs_packages).await?
        }
    };
    let Some((procedure, fingerprint)) = drafted else { return Ok(None) };
    context.result().fingerprint = fingerprint;
    Ok(Some(procedure))
}

/// A fault from before would be taken for the operation's, and could leave it stuck half way.
async fn require_settled_node(LocalNode { host, cluster, .. }: &LocalNode) -> Result<()> {
    if let Some(own) =
        node::version(host)?.filter(|it| it.upstream() != cluster.kubernetes_version.upstream())
    {
        let message = format!(
            "this node runs {own}, and the cluster's configuration says {}",
            cluster.kubernetes_version
        );
        bail!(Failure::new(Code::Preflight, message).next_step("finish the upgrade first"));
    }
    let (socket, admin) = (node::cri_socket(host)?, node::admin_kubeconfig(host)?);
    let healthy = ComponentWatch::new(host, &socket, &Component::ALL, &admin)
        .await?
        .until_healthy(RESTART_TIME)
        .await;
    healthy.map_err(|error| {
        let message = format!("this node is not healthy as it is: {error:#}");
        Failure::new(Code::Preflight, message)
            .next_step("fix that first; `kubestrap doctor` helps")
            .into()
    })
}

/// Stages go by the Nodes' labels, and a control plane that they left out would be cut off.
async fn require_a_node_for_each_member(node: &LocalNode, operation: &Operation) -> Result<()> {
    let Some(etcd) = Etcd::on_this_node(&node.host)? else { return Ok(()) };
    let members = etcd.members().await?.len();
    let nodes = operation.progress(&node.api).await?.iter().filter(|it| it.control_plane).count();
    if nodes < members {
        let message = format!(
            "etcd has {members} members, and only {nodes} Nodes are marked as control plane"
        );
        bail!(Failure::new(Code::Preflight, message).next_step("compare `kubestrap etcd members` with `kubectl get nodes`, and run `kubestrap doctor` on the one that differs"));
    }
    Ok(())
}

/// The keys are on disk first. If this is killed in between, nothing has used them.
async fn store(node: &LocalNode, operation: &mut Operation) -> Result<()> {
    let keys = match &mut operation.procedure {
        Procedure::Encryption { .. } => encryption::make_key()?,
        Procedure::Rotation(it) => rotation::make_keys(node, it).await?,
        Procedure::Endpoint(_) => Vec::new(),
    };
    for (name, key) in keys {
        operation.keys.insert(name.clone(), node.key_directory().write(&name, &key)?);
    }
    operation.begin(&node.api).await
}
