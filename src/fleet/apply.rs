//! `apply`: brings the hosts in line with the file.

use std::cell::{OnceCell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context as _, Result, bail};

use super::addons::CustomAddons;
use super::bundle::OpenBundle;
use super::checks;
use super::file::{Bundled, ClusterFile};
use super::hold::Hold;
use super::plan::{self, Plan};
use super::remote::{Remote, script};
use super::result::{ApplyResult, FailedHost, PlannedStep};
use super::run::{self, Failures, Runner};
use super::steps::Steps;
use super::survey::{State, Survey, Surveyed};
use crate::cluster::addons::Source;
use crate::io::host::{Host, paths};
use crate::report::error::{Code, Failure, Report};
use crate::workflow::{CommandInput, Phase, Workflow};

pub struct Apply {
    file: ClusterFile,
    addons: CustomAddons,
    bundle: Option<OpenBundle>,
    options: Options,
    remote: Rc<Remote>,
    hold: RefCell<Option<Hold>>,
    survey: OnceCell<Survey>,
    plan: OnceCell<Plan>,
    failures: RefCell<Failures>,
}

pub struct Options {
    pub is_confirmed: bool,
    pub kubeconfig: Option<PathBuf>,
    pub overwrites_kubeconfig: bool,
    pub bundle: Option<PathBuf>,
    pub deletes_addon_data: bool,
}

impl Apply {
    pub async fn new(host: &Host, mut file: ClusterFile, options: Options) -> Result<Self> {
        let bundle =
            options.bundle.as_ref().map(|path| OpenBundle::open(host, path, &file)).transpose()?;
        let charts = bundle.as_ref().map(|it| it.charts.path());
        let addons = CustomAddons::load(host, &file, charts, options.deletes_addon_data).await?;
        if let Some(bundle) = &bundle {
            let names = Source::images(&addons.sources, file.version()).await?;
            let addon_images = names.iter().map(|it| it.parse()).collect::<Result<_, _>>()?;
            file.bundled = Some(Bundled { contents: bundle.contents().clone(), addon_images });
        }
        Ok(Self {
            remote: Rc::new(Remote::new(host, &file.inventory, "apply")?),
            file,
            addons,
            bundle,
            options,
            hold: RefCell::default(),
            survey: OnceCell::new(),
            plan: OnceCell::new(),
            failures: RefCell::default(),
        })
    }
}

impl CommandInput for Apply {
    type Result = ApplyResult;

    fn begin(context: &Context) -> Result<()> {
        context.events.interrupt().listen()
    }

    async fn end(context: &Context, outcome: Result<()>) -> Result<()> {
        if let Some(hold) = context.input.hold.take() {
            hold.release().await;
        }
        let (Some(survey), failures) = (context.input.survey.get(), context.input.failures.take())
        else {
            return outcome;
        };
        let failed = |(index, error): (&usize, &Report)| FailedHost {
            host: survey.hosts[*index].host.address.clone(),
            error: error.clone(),
        };
        context.result().failed_hosts = failures.iter().map(failed).collect();
        outcome?;
        if let Some(failure) = run::failure(survey, &failures) {
            bail!(failure);
        }
        let mut result = context.result();
        result.is_finished =
            !context.host.is_dry_run() || result.plan.as_ref().is_some_and(Vec::is_empty);
        Ok(())
    }
}

type Context = crate::workflow::Context<Apply>;

pub fn workflow() -> Workflow<Apply> {
    use plan::Phase::*;
    Workflow::new(vec![
        Phase::cancellable(
            "survey",
            "Ask every host what it is, and acquire the cluster's Lease",
            survey,
        ),
        Phase::cancellable("plan", "Work out the steps, refuse what is unsafe, and ask", make_plan),
        planned(
            Prepare,
            "Install kubestrap, prepare new hosts, and bring them kubelets and a bundle's images",
        ),
        planned(
            Init,
            "Set up the first control-plane node of a new cluster, while the other hosts are prepared",
        ),
        planned(RemoveLost, "Remove what is left of hosts that are dead or were installed anew"),
        planned(Procedures, "Change the endpoint and encrypt the Secrets, each in stages"),
        planned(Reconfigure, "Apply changed settings, node by node"),
        planned(Upgrade, "Upgrade the control-plane nodes singly, then the workers in batches"),
        planned(Join, "Join the new hosts"),
        planned(Label, "Set labels and taints"),
        planned(Approve, "Approve the serving certificates of the listed hosts' kubelets"),
        planned(
            Addons,
            "Install and change addons, wait until they are ready, and only then prune and remove",
        ),
        planned(Certificates, "Renew certificates that expire within 30 days"),
        planned(Remove, "Drain, reset and remove the hosts marked `state: absent`"),
        planned(Unpin, "Unpin the images of earlier bundles that are no longer needed"),
        Phase::cancellable("kubeconfig", "Fetch the admin kubeconfig", fetch_kubeconfig)
            .unless(|context| {
                context.input.options.kubeconfig.is_none().then_some("there is no --kubeconfig-out")
            })
            .unless_dry_run(),
    ])
}

/// Runs the plan's batches of that phase, if it has any.
fn planned(phase: plan::Phase, about: &str) -> Phase<Apply> {
    let is_empty = move |context: &Context| {
        context.batches_of(phase).next().is_none().then_some("there is nothing to do")
    };
    Phase::new(phase.name(), about, async move |context: &Context| run_phase(context, phase).await)
        .unless(is_empty)
        .unless_dry_run()
}

impl Context {
    fn steps<'a>(&'a self, survey: &'a Survey) -> Result<Steps<'a>> {
        self.steps_with(&self.input.file, survey)
    }

    fn steps_with<'a>(&'a self, file: &'a ClusterFile, survey: &'a Survey) -> Result<Steps<'a>> {
        let Apply { remote, addons, bundle, hold, .. } = &self.input;
        Steps::new(remote, file, addons, bundle.as_ref(), survey, hold)
    }

    fn batches_of(&self, phase: plan::Phase) -> impl Iterator<Item = &plan::Batch> {
        let batches = self.input.plan.get().into_iter().flat_map(|plan| &plan.batches);
        batches.filter(move |batch| batch.phase == phase)
    }

    fn survey(&self) -> Result<&Survey> {
        self.input.survey.get().context("the hosts were not surveyed")
    }
}

async fn survey(context: &Context) -> Result<()> {
    let Apply { remote, file, .. } = &context.input;
    let mut first = Some(Survey::take(remote, &file.inventory.hosts).await);
    if let Some(survey) = first.as_ref().filter(|_| !context.host.is_dry_run())
        && let Some(coordinator) = survey.coordinator()
    {
        let hold = Hold::acquire(remote, &survey.hosts[coordinator]).await?;
        // Another run may have ended since. What decides on a join or a removal is seen under the hold.
        let is_settled =
            survey.hosts.iter().all(|it| it.state() == State::Member && it.host.is_present());
        first = first.filter(|_| is_settled && !hold.has_waited);
        context.input.hold.replace(Some(hold));
    }
    let take = async || Ok(Survey::take(remote, &file.inventory.hosts).await);
    let mut survey = Survey::once_idle(&context.events, first, take).await?;
    if file.bundled.is_some() {
        survey.ask_contents(remote, file.cri_socket_flag()).await;
    }
    survey.ask_cluster(remote).await?;
    context.events.step(format!(
        "{} of {} hosts answer",
        survey.hosts.iter().filter(|it| it.answer.is_ok()).count(),
        survey.hosts.len()
    ));
    context.input.survey.get_or_init(|| survey);
    Ok(())
}

async fn make_plan(context: &Context) -> Result<()> {
    let (file, mut survey) = (&context.input.file, context.survey()?.clone());
    let mut refusals = Vec::new();
    if let Some(cluster) = survey.cluster.clone() {
        let file = &file.without_requests(&cluster.settings);
        let compared =
            checks::compare_settings(&context.steps_with(file, &survey)?, file, &survey, cluster)
                .await;
        match compared {
            Ok(cluster) => survey.cluster = Some(cluster),
            Err(error) => refusals.push(Report::from(&error).with_next_step()),
        }
    }
    if survey.cluster.is_none() {
        // Nothing could be compared, and a faulty chart must not show only at the end.
        Source::images(&context.input.addons.sources, file.version()).await?;
    }
    let mut plan = plan::make(file, &survey);
    plan.refusals.extend(refusals);
    let losses = match context.steps(&survey) {
        Ok(steps) => checks::try_plan(&steps, &survey, &mut plan).await,
        Err(_) => Vec::new(),
    };
    plan.warnings.iter().for_each(|(code, message)| context.events.warn(code, message));
    if !plan.refusals.is_empty() {
        context.result().refusals.clone_from(&plan.refusals);
        let lines: String = plan
            .refusals
            .iter()
            .map(|line| format!("\n- {}", line.replace('\n', "\n  ")))
            .collect();
        bail!(Failure::new(
            Code::Preflight,
            format!("nothing was changed, because of this:{lines}")
        ));
    }
    leave_out_silent_workers(context, &survey);
    show(context, &survey, &plan, losses);
    let has_steps = !context.input.plan.get_or_init(|| plan).batches.is_empty();
    Ok(context.confirm(
        "Apply this plan",
        "--yes",
        context.input.options.is_confirmed || !has_steps,
    )?)
}

fn leave_out_silent_workers(context: &Context, survey: &Survey) {
    for (index, Surveyed { host, answer }) in survey.hosts.iter().enumerate() {
        if let (true, Err(no_answer)) = (host.is_present(), answer) {
            context.events.warn(
                "host-left-out",
                format!("{} is left out: {}", host.address, no_answer.report.message),
            );
            context.input.failures.borrow_mut().insert(index, no_answer.report.clone());
        }
    }
}

fn show(context: &Context, survey: &Survey, plan: &Plan, losses: Vec<String>) {
    let cluster = survey.cluster.as_ref();
    let (settings, addons) =
        cluster.map(|it| (it.changes.clone(), it.addon_changes.clone())).unwrap_or_default();
    let changes = [&settings[..], &addons].concat();
    for (title, lines) in [
        ("Settings", &settings),
        ("Addons", &addons),
        ("Found on hosts", &plan::node_changes(survey)),
        ("Plan", &plan.lines(survey)),
        ("Lost in the drains", &losses),
    ] {
        if !lines.is_empty() {
            context.events.output(format!("{title}:\n  {}", lines.join("\n  ")));
        }
    }
    let mut planned = Vec::new();
    for batch in &plan.batches {
        for task in &batch.tasks {
            let host = &survey.hosts[task.host].host.address;
            planned.extend(task.steps.iter().map(|step| PlannedStep {
                phase: batch.phase.name(),
                host: host.clone(),
                step: step.to_string(),
            }));
        }
    }
    let mut result = context.result();
    (result.plan, result.cluster_changes, result.losses) = (Some(planned), changes, losses);
}

async fn run_phase(context: &Context, phase: plan::Phase) -> Result<()> {
    let (survey, Apply { plan, hold, failures, .. }) = (context.survey()?, &context.input);
    let has_failed = |host: &usize| failures.borrow().contains_key(host);
    if phase == plan::Phase::Remove
        && plan.get().is_some_and(|it| it.newcomers.iter().any(has_failed))
    {
        context
            .events
            .warn("removal-postponed", "no node is removed until the new ones have joined");
        return Ok(());
    }
    let steps = context.steps(survey)?;
    let runner = Runner { steps: &steps, survey, events: &context.events, hold, failures };
    let run_batches = async {
        for batch in context.batches_of(phase) {
            runner.run(batch).await?;
        }
        Ok(())
    };
    let outcome = context.events.interrupt().or_cancel(run_batches).await;
    if context.events.interrupt().is_received() && outcome.is_err() {
        context.events.changes().note();
        context.events.note("a command that has begun on a host runs to its end there");
        return outcome;
    }
    // A join whose connection was lost is still at work, and needs its token.
    if !steps.has_lost_a_connection() {
        steps.delete_token().await;
    }
    outcome
}

async fn fetch_kubeconfig(context: &Context) -> Result<()> {
    let (host, survey, Apply { remote, options, .. }) =
        (&context.host, context.survey()?, &context.input);
    let (Some(path), Some(coordinator)) = (&options.kubeconfig, survey.coordinator()) else {
        return Ok(());
    };
    let read = script(r#"cat "$1""#, &[paths::ADMIN_KUBECONFIG]);
    let text = remote.text(&survey.hosts[coordinator].host, &read, Vec::new()).await?;
    match host.read(path)? {
        Some(old) if old == text.as_bytes() => {}
        Some(_) if !options.overwrites_kubeconfig => {
            let message = format!(
                "{} exists, and is kept; --overwrite-kubeconfig replaces it",
                path.display()
            );
            context.events.warn("kubeconfig-kept", message);
            return Ok(());
        }
        _ => {
            let mut staged = host.stage_for_caller(path)?;
            std::io::Write::write_all(&mut staged.file, text.as_bytes())?;
            host.commit_for_caller(staged)?;
            context.events.step(format!("wrote {}", path.display()));
        }
    }
    context.result().kubeconfig = Some(path.display().to_string());
    Ok(())
}
