//! The phase tree. Execution, help, `phase` subcommands and `--skip-phases` all come from it.

use anyhow::Result;
use futures::future::LocalBoxFuture;

use super::{CommandInput, Context};

/// Lets async functions and closures that borrow the context be stored side by side.
trait Action<Input: CommandInput> {
    fn run<'a>(&'a self, context: &'a Context<Input>) -> LocalBoxFuture<'a, Result<()>>;
}

impl<Input: CommandInput, F: AsyncFn(&Context<Input>) -> Result<()>> Action<Input> for F {
    fn run<'a>(&'a self, context: &'a Context<Input>) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(self(context))
    }
}

type Condition<Input> = Box<dyn Fn(&Context<Input>) -> Option<&'static str>>;

/// Either one step of work, or a group of such steps.
pub struct Phase<Input: CommandInput> {
    pub name: &'static str,
    pub about: String,
    pub children: Vec<Phase<Input>>,
    action: Option<Box<dyn Action<Input>>>,
    conditions: Vec<Condition<Input>>,
}

impl<Input: CommandInput> Phase<Input> {
    pub fn new(
        name: &'static str,
        about: impl Into<String>,
        action: impl AsyncFn(&Context<Input>) -> Result<()> + 'static,
    ) -> Self {
        Self { action: Some(Box::new(action)), ..Self::group(name, about, Vec::new()) }
    }

    /// For work that a signal may end at any point.
    pub fn cancellable(
        name: &'static str,
        about: &str,
        work: impl AsyncFn(&Context<Input>) -> Result<()> + 'static,
    ) -> Self {
        Self::new(name, about, async move |context: &Context<Input>| {
            context.events.interrupt().or_cancel(work(context)).await
        })
    }

    pub fn group(name: &'static str, about: impl Into<String>, children: Vec<Self>) -> Self {
        Self { name, about: about.into(), children, action: None, conditions: Vec::new() }
    }

    /// Leaves this phase, or each phase of this group, out whenever `reason` gives one.
    pub fn unless(
        mut self,
        reason: impl Fn(&Context<Input>) -> Option<&'static str> + Copy + 'static,
    ) -> Self {
        self.children = self.children.into_iter().map(|child| child.unless(reason)).collect();
        self.conditions.push(Box::new(reason));
        self
    }

    /// For a phase that needs what the ones before it would have started.
    pub fn unless_dry_run(self) -> Self {
        self.unless(|context| context.host.is_dry_run().then_some("a dry run starts nothing"))
    }

    pub(super) fn reason_to_skip(&self, context: &Context<Input>) -> Option<String> {
        self.conditions.iter().find_map(|reason| reason(context)).map(str::to_owned)
    }

    pub(super) async fn run(&self, context: &Context<Input>) -> Result<()> {
        match &self.action {
            Some(action) => action.run(context).await,
            None => Ok(()),
        }
    }
}

pub struct Workflow<Input: CommandInput> {
    pub phases: Vec<Phase<Input>>,
}

impl<Input: CommandInput> Workflow<Input> {
    pub fn new(phases: Vec<Phase<Input>>) -> Self {
        Self { phases }
    }

    /// Every phase with its path, such as `certs/ca`, each group before its members.
    pub fn tree(&self) -> Vec<(String, &Phase<Input>)> {
        let mut all = Vec::new();
        for phase in &self.phases {
            all.push((phase.name.to_owned(), phase));
            all.extend(
                phase
                    .children
                    .iter()
                    .map(|child| (format!("{}/{}", phase.name, child.name), child)),
            );
        }
        all
    }

    pub(super) fn leaves(&self) -> impl Iterator<Item = (String, &Phase<Input>)> {
        self.tree().into_iter().filter(|(_, phase)| phase.children.is_empty())
    }
}
