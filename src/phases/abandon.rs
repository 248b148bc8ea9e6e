//! `abandon`: ends a node's unfinished operation without finishing it, and says what that leaves.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::node;
use crate::node::preflight::Checks;
use crate::node::record::{
    Action, ChangeKind, InProgress, Record, Settings, Step, StepState, Transaction,
};
use crate::report::result::CommandResult;
use crate::rollout::{self, LeaseHolder};
use crate::workflow::{CommandInput, Phase, Workflow};

pub struct Abandon {
    pub unfinished: Option<InProgress>,
    pub record_is_unusable: bool,
    pub is_confirmed: bool,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AbandonResult {
    node: Option<String>,
    /// The command whose operation was abandoned.
    abandoned: Option<&'static str>,
    /// What abandoning leaves, as lines for people.
    left: Vec<String>,
    /// The new path of a record that was unusable.
    #[serde(skip_serializing_if = "Option::is_none")]
    record_set_aside: Option<String>,
    #[serde(skip)]
    found_nothing: bool,
}

impl CommandResult for AbandonResult {
    fn text(&self) -> Option<String> {
        if let Some(place) = &self.record_set_aside {
            return Some(format!(
                "The record is set aside as {place}. Pass --patches again to the next upgrade or reconfigure, if this node had any."
            ));
        }
        if let Some(command) = self.abandoned {
            return Some(format!(
                "`{command}` is abandoned. Check the node with `kubestrap doctor`."
            ));
        }
        self.found_nothing.then(|| "Nothing is unfinished on this node.".to_owned())
    }
}

impl CommandInput for Abandon {
    type Result = AbandonResult;
}

type Context = crate::workflow::Context<Abandon>;

pub fn workflow() -> Workflow<Abandon> {
    Workflow::new(vec![
        Phase::new(
            "preflight",
            "Show the unfinished operation and what abandoning it leaves, and ask for confirmation",
            preflight,
        ),
        Phase::new(
            "abandon",
            "Leave the node able to run, release its Lease, and forget the operation",
            run,
        ),
    ])
}

async fn preflight(context: &Context) -> Result<()> {
    let Abandon { unfinished, record_is_unusable, is_confirmed } = &context.input;
    Checks::require_root(&context.host)?;
    let node = node::own_name(&context.host).unwrap_or_else(|_| context.host.hostname());
    let left = unfinished.as_ref().map(what_is_left).unwrap_or_default();
    context.result().node = Some(node.clone());
    context.result().left.clone_from(&left);
    let question = match unfinished {
        Some(unfinished) => {
            let command = unfinished.command();
            context.events.output(format!(
                "`{command}` is unfinished. Abandoning it leaves:\n- {}",
                left.join("\n- ")
            ));
            format!("Abandon `{command}` on {node}")
        }
        None if *record_is_unusable => format!("Set the record of {node} aside, with its patches"),
        None => return Ok(()),
    };
    Ok(context.confirm(question, "--yes", *is_confirmed)?)
}

async fn run(context: &Context) -> Result<()> {
    let (host, Abandon { unfinished, record_is_unusable, .. }) = (&context.host, &context.input);
    let _deferral = context.events.interrupt().defer();
    let transaction = unfinished.as_ref().and_then(InProgress::transaction);
    let settings = match transaction {
        Some(transaction) => rollout::abandon(host, transaction).await?,
        None => Settings::default(),
    };
    // A run may have been killed between acquiring it and storing its transaction.
    if node::is_control_plane(host) {
        LeaseHolder::new(host, None).release().await;
    }
    if *record_is_unusable {
        let place = Record::set_aside(host)?;
        context.note_done(|result| result.record_set_aside = Some(place.display().to_string()));
        return Ok(());
    }
    let Some(unfinished) = unfinished else {
        context.result().found_nothing = true;
        return Ok(());
    };
    let previous = transaction.and_then(|it| it.previous.clone());
    if let Some(previous) = &previous {
        let command = previous.command();
        context
            .events
            .warn("still-unfinished", format!("`{command}`, from before that, is unfinished too"));
    }
    Record::update(host, |record| {
        record.in_progress = previous;
        settings.apply_to(record);
    })?;
    context.note_done(|result| result.abandoned = Some(unfinished.command()));
    Ok(())
}

fn what_is_left(unfinished: &InProgress) -> Vec<String> {
    let line = match unfinished {
        InProgress::Change(transaction) => return what_a_change_leaves(transaction),
        InProgress::Init(_) => {
            "the files and containers that init has made; `kubestrap reset` removes them"
        }
        InProgress::Join => {
            "the files that join has made, and any etcd member that it has added; `kubestrap reset` removes them"
        }
        InProgress::Reset(_) => {
            "a node that may lack its etcd member, its data and its files; only `kubestrap reset` makes it fit to join again"
        }
    };
    vec![line.to_owned()]
}

fn what_a_change_leaves(transaction: &Transaction) -> Vec<String> {
    if let Some((directory, old_data)) = transaction.data_swap() {
        let mut lines = vec![format!(
            "this node's previous manifests, started on the data in {}; if that has none, the old data is moved back",
            directory.display()
        )];
        let is_swapped =
            |step: &Step| matches!(step.action, Action::SwapData { .. }) && step.is_applied();
        if transaction.steps.iter().any(is_swapped) {
            lines.push("that data may be the snapshot's already, with only some of the archive's keys and files".to_owned());
            lines.extend(
                old_data.map(|place| format!("otherwise, any old data in {}", place.display())),
            );
        }
        return lines;
    }
    let describe = |step: &Step| {
        let state = match step.state {
            StepState::Pending => "not begun",
            StepState::Begun(_) if matches!(step.action, Action::WriteFiles { .. }) => {
                "to be put back"
            }
            StepState::Begun(_) => "begun, and not known to be healthy",
            StepState::Done => "done",
            StepState::Undone => "undone",
        };
        format!("{}: {state}", step.action)
    };
    let mut lines: Vec<_> = transaction.steps.iter().map(describe).collect();
    lines.push(match transaction.kind {
        ChangeKind::Upgrade => "components, addons and stored configuration that may be of different versions, until an upgrade finishes",
        ChangeKind::Reconfigure => "settings that may differ from the stored configuration, until `kubestrap reconfigure` brings them in line",
        ChangeKind::Renew => "components that may still use their old certificates, until `kubestrap restart`",
        ChangeKind::Stage => "the cluster's operation, which `kubestrap operation show` names, at its stage",
        ChangeKind::SetAddress => "files that may name either address, until `kubestrap node set-address` finishes",
        ChangeKind::Restart | ChangeKind::Restore => "every setting as it is",
    }.to_owned());
    lines
}
