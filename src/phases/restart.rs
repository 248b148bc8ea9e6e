//! `restart`: the smallest transaction. It changes no setting, so it has nothing to undo.

use std::rc::Rc;
use std::str::FromStr;

use anyhow::{Result, bail};
use derive_more::Display;
use schemars::JsonSchema;
use serde::Serialize;

use crate::components::kubelet;
use crate::components::static_pods::{self, Component};
use crate::node;
use crate::node::preflight::Checks;
use crate::node::record::{Action, ChangeKind, Step, Transaction};
use crate::report::error::{Code, Failure};
use crate::report::result::CommandResult;
use crate::rollout::{Backup, Rollout};
use crate::workflow::{CommandInput, Phase, Workflow};

const PHASE: &str = "restart";

/// In the order in which they restart.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    #[display("{}", kubelet::UNIT)]
    Kubelet,
    Component(Component),
}

pub struct Restart {
    /// In order, and each once.
    pub targets: Vec<Target>,
    pub is_confirmed: bool,
    pub rollout: Rc<Rollout>,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RestartResult {
    node: Option<String>,
    /// The components that were restarted and are healthy, in order.
    restarted: Vec<String>,
}

impl CommandResult for RestartResult {
    fn text(&self) -> Option<String> {
        let names = self.restarted.join(", ");
        (!names.is_empty()).then(|| format!("Restarted and healthy: {names}."))
    }
}

impl CommandInput for Restart {
    type Result = RestartResult;
}

type Context = crate::workflow::Context<Restart>;

pub fn workflow() -> Workflow<Restart> {
    Workflow::new(vec![
        Phase::new(
            "preflight",
            "Check that this node runs the components, and ask for confirmation",
            preflight,
        ),
        Phase::new(
            PHASE,
            "Hold the cluster's Lease, restart each component, and wait until it is healthy",
            restart,
        ),
    ])
}

async fn preflight(context: &Context) -> Result<()> {
    let (host, Restart { targets, is_confirmed, .. }) = (&context.host, &context.input);
    Checks::require_root(host)?;
    let name = node::own_name(host)?;
    context.result().node = Some(name.clone());
    steps(context)?;
    let question = format!("Restart {} on {name}", names(targets).join(", "));
    Ok(context.confirm(question, "--yes", *is_confirmed)?)
}

async fn restart(context: &Context) -> Result<()> {
    let Restart { targets, rollout, .. } = &context.input;
    let backup = Backup::new(ChangeKind::Restart);
    rollout
        .begin(Transaction::new(ChangeKind::Restart, backup.directory(), steps(context)?))
        .await?;
    rollout.run_phase(PHASE).await?;
    rollout.commit()?;
    context.note_done(|result| result.restarted = names(targets));
    Ok(())
}

fn steps(context: &Context) -> Result<Vec<Step>> {
    let (host, targets, mut steps) = (&context.host, &context.input.targets, Vec::new());
    for target in targets {
        let step = match *target {
            Target::Kubelet => {
                node::is_in_use(host).then(|| Step::new(PHASE, Action::RestartKubelet))
            }
            Target::Component(component) => static_pods::read(host, component)?
                .map(|live| Step::restart(PHASE, component, live)),
        };
        let Some(step) = step else {
            bail!(
                Failure::new(Code::Preflight, format!("this host runs no {target} of a cluster"))
                    .next_step("run this on the node that has it")
            )
        };
        steps.push(step.with_nothing_to_undo());
    }
    // Their clients may have given up while the API was away.
    let stops_api = [Component::Etcd, Component::ApiServer].map(Target::Component);
    if targets.iter().any(|target| stops_api.contains(target)) {
        steps.push(Step::new(PHASE, Action::AwaitHealth));
    }
    Ok(steps)
}

fn names(targets: &[Target]) -> Vec<String> {
    targets.iter().map(Target::to_string).collect()
}

impl Target {
    fn all() -> Vec<Self> {
        Component::ALL.map(Self::Component).into_iter().chain([Self::Kubelet]).collect()
    }
}

impl FromStr for Target {
    type Err = Failure;

    /// Also takes a name without `kube-`, as init's phases spell it.
    fn from_str(text: &str) -> Result<Self, Failure> {
        let is_named =
            |it: &Self| [text.to_owned(), format!("kube-{text}")].contains(&it.to_string());
        Self::all().into_iter().find(is_named).ok_or_else(|| {
            Failure::new(
                Code::Usage,
                format!("{text:?} is not a component that kubestrap restarts"),
            )
            .next_step(format!(
                "name any of {}; for an addon, use `kubectl rollout restart`",
                names(&Self::all()).join(", ")
            ))
        })
    }
}
