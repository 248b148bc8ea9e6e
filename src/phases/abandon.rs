//! `abandon`: ends a node's unfinished operation without finishing it, and says what that leaves.

use anyhow::Result;
use serde_json::json;

use crate::node;
use crate::node::preflight::Checks;
use crate::node::record::{
    Action, ChangeKind, InProgress, Record, Settings, Step, StepState, Transaction,
};
use crate::rollout::{self, LeaseHolder};
use crate::workflow::{Phase, Workflow};

pub struct Abandon {
    pub unfinished: Option<InProgress>,
    pub record_is_unusable: bool,
    pub is_confirmed: bool,
}

type Context = crate::workflow::Context<Abandon>;

pub fn workflow() -> Workflow<Abandon> {
    Workflow::new(vec![
        Phase::new(
            "preflight",
            "Show what is unfinished and what would be left, and ask",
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
    let mut checks = Checks::new(&context.host, &[]);
    checks.root();
    checks.finish()?;
    let node = node::own_name(&context.host).unwrap_or_else(|_| context.host.hostname());
    let left = unfinished.as_ref().map(what_is_left).unwrap_or_default();
    context.events.facts(json!({"node": node, "abandoned": null, "left": left}));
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
    if node::is_control_plane(host) && !host.is_dry_run() {
        LeaseHolder::new(host, None).release().await;
    }
    if *record_is_unusable {
        let place = Record::set_aside(host)?;
        if host.is_dry_run() {
            return Ok(());
        }
        context.events.facts(json!({"recordSetAside": place.to_string_lossy()}));
        context.events.output(format!(
            "The record is set aside as {}. Pass --patches again to the next upgrade or reconfigure, if this node had any.",
            place.display()
        ));
        return Ok(());
    }
    let Some(unfinished) = unfinished else {
        context.events.output("Nothing is unfinished on this node.");
        return Ok(());
    };
    if host.is_dry_run() {
        return Ok(());
    }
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
    context.events.facts(json!({"abandoned": unfinished.command()}));
    context.events.output(format!(
        "`{}` is abandoned. Check the node with `kubestrap doctor`.",
        unfinished.command()
    ));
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
        ChangeKind::Restart | ChangeKind::Restore => "every setting as it is",
    }.to_owned());
    lines
}
