//! `secrets encrypt`, `secrets rotate-key`, `certs rotate-ca` and `endpoint change`: one staged
//! operation, on the hosts of a file or on this machine alone.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use anyhow::{Context as _, Result, bail};
use schemars::JsonSchema;
use serde::Serialize;

use super::file::ClusterFile;
use super::hold::Hold;
use super::remote::Remote;
use super::stages::Stages;
use super::survey::{State, Survey};
use crate::cluster::operation::{OperationStatus, PlannedStage, Request, Stage};
use crate::io::host::Host;
use crate::node;
use crate::report::error::{Code, Failure};
use crate::report::result::CommandResult;
use crate::workflow::{CommandInput, Phase, Workflow};

pub struct ProcedureRun {
    request: Request,
    /// `None` for this machine alone.
    file: Option<ClusterFile>,
    options: Options,
    remote: Rc<Remote>,
    hold: RefCell<Option<Hold>>,
    survey: OnceCell<Survey>,
}

pub struct Options {
    pub is_confirmed: bool,
    pub stop_before: Option<Stage>,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProcedureResult {
    /// Those that were left as this run began. Empty if the cluster was as asked already.
    stages: Option<Vec<PlannedStage>>,
    /// What the operation cannot do for the operator, as lines for people.
    notes: Vec<String>,
    /// Whether an earlier run had begun it.
    resumed: bool,
    /// As this run has left it. Null once it has ended, and in a dry run.
    operation: Option<OperationStatus>,
    #[serde(skip)]
    summary: Option<String>,
}

impl CommandResult for ProcedureResult {
    const IS_PROSE: bool = true;

    fn text(&self) -> Option<String> {
        self.summary.clone()
    }
}

impl ProcedureRun {
    pub fn new(
        host: &Host,
        request: Request,
        file: Option<ClusterFile>,
        options: Options,
    ) -> Result<Self> {
        let remote = match &file {
            Some(file) => Remote::new(host, &file.inventory, &request.command())?,
            None => {
                node::require_control_plane(
                    host,
                    "run this as root on one, or pass --config with the cluster's Inventory",
                )?;
                Remote::of_this_machine(host, &request.command())?
            }
        };
        Ok(Self {
            request,
            file,
            options,
            remote: Rc::new(remote),
            hold: RefCell::default(),
            survey: OnceCell::new(),
        })
    }
}

impl CommandInput for ProcedureRun {
    type Result = ProcedureResult;

    fn begin(context: &Context) -> Result<()> {
        context.events.interrupt().listen()
    }

    async fn end(context: &Context, outcome: Result<()>) -> Result<()> {
        if let Some(hold) = context.input.hold.take() {
            hold.release().await;
        }
        outcome
    }
}

type Context = crate::workflow::Context<ProcedureRun>;

/// A signal only closes the connections. What runs on a host goes on to its end there.
pub fn workflow() -> Workflow<ProcedureRun> {
    let has_no_stages = |context: &Context| {
        context
            .result()
            .stages
            .as_ref()
            .is_none_or(Vec::is_empty)
            .then_some("there is nothing to do")
    };
    Workflow::new(vec![
        Phase::cancellable(
            "survey",
            "Ask every host what it is, and acquire the cluster's Lease",
            survey,
        ),
        Phase::cancellable(
            "plan",
            "Check every node, show the stages and what they cannot fix, and ask",
            plan,
        ),
        Phase::cancellable("stages", "Run each stage on all its nodes before the next", run)
            .unless(has_no_stages)
            .unless_dry_run(),
    ])
}

async fn survey(context: &Context) -> Result<()> {
    let ProcedureRun { remote, file, hold, .. } = &context.input;
    let take = async || match file {
        Some(file) => Ok(Survey::take(remote, &file.inventory.hosts).await),
        None => Survey::of_this_machine(&context.host).await,
    };
    let first = take().await?;
    let Some(coordinator) =
        first.coordinator().map(|it| &first.hosts[it]).filter(|it| it.state() == State::Member)
    else {
        bail!(
            Failure::new(
                Code::Preflight,
                "no control-plane host answers that belongs to a cluster"
            )
            .next_step("`kubestrap status` with this file says why")
        );
    };
    if !context.host.is_dry_run() {
        hold.replace(Some(Hold::acquire(remote, coordinator).await?));
    }
    let is_outdated = hold.borrow().as_ref().is_some_and(|it| it.has_waited);
    let survey = Survey::once_idle(&context.events, (!is_outdated).then_some(first), take).await?;
    context.input.survey.get_or_init(|| survey);
    Ok(())
}

async fn plan(context: &Context) -> Result<()> {
    let ProcedureRun { request, options, .. } = &context.input;
    let planned = context.stages()?.check(request).await?;
    let stages =
        planned.progress.operation.as_ref().map(|it| it.remaining().to_vec()).unwrap_or_default();
    if let Some(stage) = options
        .stop_before
        .filter(|wanted| !stages.is_empty() && stages.iter().all(|it| it.name != *wanted))
    {
        let names = Vec::from_iter(stages.iter().map(|it| it.name.to_string())).join(", ");
        bail!(Failure::new(
            Code::Usage,
            format!("--stop-before: {stage} is not among the stages that are left: {names}")
        ));
    }
    let summary = stages.is_empty().then(|| "Nothing to do: the cluster is so already.".to_owned());
    let has_stages = !stages.is_empty();
    if has_stages {
        context.events.output(super::stages::describe(&planned));
    }
    *context.result() = ProcedureResult {
        stages: Some(stages),
        notes: planned.notes,
        resumed: planned.resumed,
        operation: None,
        summary,
    };
    Ok(context.confirm("Run these stages", "--yes", options.is_confirmed || !has_stages)?)
}

async fn run(context: &Context) -> Result<()> {
    let (survey, ProcedureRun { request, options, remote, .. }) =
        (context.survey()?, &context.input);
    for host in survey.hosts.iter().filter(|it| it.needs_kubestrap_installed()) {
        host.install_kubestrap(remote).await?;
    }
    let may_begin = |operation: &OperationStatus, notes: &[String]| {
        context.result().operation = Some(operation.clone());
        notes.iter().for_each(|note| context.events.warn("operation-note", note));
        if options.stop_before == Some(operation.stage) {
            return Ok(false);
        }
        context.confirm(
            format!("Go on to the stage {}", operation.stage),
            "--yes",
            options.is_confirmed || notes.is_empty(),
        )?;
        Ok(true)
    };
    let progress = context.stages()?.run(request, may_begin).await?;
    let mut result = context.result();
    result.summary = Some(
        match (&progress.operation, result.operation.as_ref().is_some_and(|it| it.cancelled)) {
            (Some(operation), _) => format!(
                "Stopped before the stage {}. Run this command again to go on.",
                operation.stage
            ),
            (None, true) => "The operation is cancelled, and the cluster is as before.".to_owned(),
            (None, false) => outcome_of(request),
        },
    );
    result.operation = progress.operation;
    Ok(())
}

fn outcome_of(request: &Request) -> String {
    const FETCH: &str = "If you keep a copy of admin.conf, fetch it again; `apply --kubeconfig-out FILE --overwrite-kubeconfig` does that.";
    match request {
        Request::Encrypt | Request::RotateKey => {
            "Every Secret is encrypted with the new key. Take a snapshot now.".to_owned()
        }
        Request::RotateCa { .. } => {
            format!("The old credentials no longer work. Take a snapshot now. {FETCH}")
        }
        Request::ChangeEndpoint { to, .. } => {
            format!("The cluster's endpoint is {to}. Put that in your configuration file. {FETCH}")
        }
    }
}

impl Context {
    fn survey(&self) -> Result<&Survey> {
        self.input.survey.get().context("the hosts were not surveyed")
    }

    fn stages(&self) -> Result<Stages<'_>> {
        let (survey, ProcedureRun { remote, file, hold, .. }) = (self.survey()?, &self.input);
        Ok(Stages {
            remote,
            survey,
            coordinator: survey.coordinator().context("no control-plane host answers")?,
            hold,
            workers_at_once: file.as_ref().map_or(1, |it| it.inventory.workers_at_once()),
            installs_packages: file.as_ref().is_some_and(|it| it.inventory.install_packages),
            is_local: file.is_none(),
        })
    }
}
