//! `lease hold`: keeps other operations off the cluster for as long as its caller lives.

use std::time::Duration;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Serialize;

use crate::cluster::operation_lease::{self, Holder, LENGTH};
use crate::io::host::{Host, OperationLock};
use crate::io::input;
use crate::io::wait::{PollResult, Wait};
use crate::node::preflight::Checks;
use crate::report::error::{Code, Failure};
use crate::report::result::CommandResult;
use crate::workflow::{CommandInput, Phase, Workflow};

pub const ACQUIRE: &str = "acquire";
/// A caller that has been silent for this long has lost its connection.
const LONGEST_SILENCE: Duration = Duration::from_secs(20);

pub struct Hold {
    holder: String,
    lock: OperationLock,
}

impl Hold {
    pub fn new(host: &Host, holder: &str) -> Result<Self> {
        Checks::require_root(host)?;
        Ok(Self { holder: holder.to_owned(), lock: host.operation_lock()? })
    }
}

#[derive(Default, Serialize, JsonSchema)]
pub struct HoldResult {}

impl CommandResult for HoldResult {}

impl CommandInput for Hold {
    type Result = HoldResult;

    async fn end(context: &Context, outcome: Result<()>) -> Result<()> {
        operation_lease::release(&context.host, &context.input.holder).await;
        outcome
    }
}

type Context = crate::workflow::Context<Hold>;

pub fn workflow() -> Workflow<Hold> {
    Workflow::new(vec![
        Phase::new(ACQUIRE, "Acquire the Lease, once a holder that has died has lost it", acquire),
        Phase::new(
            "hold",
            "Renew it at each line of standard input, and release it at the end",
            hold,
        ),
    ])
}

/// A holder that renews lives, and is refused at once. One that does not is waited for.
async fn acquire(context: &Context) -> Result<()> {
    let mut first_seen: Option<Holder> = None;
    let poll = async || {
        let Some(other) = claim(context).await? else { return Ok(PollResult::Ready(())) };
        if *first_seen.get_or_insert_with(|| other.clone()) != other {
            bail!(other.refusal());
        }
        Ok(PollResult::Pending(format!("it is held by {}", other.id)))
    };
    Wait::new(&context.events, "the cluster's Lease", LENGTH * 3).until(poll).await
}

async fn hold(context: &Context) -> Result<()> {
    let mut lines = input::lines();
    loop {
        match tokio::time::timeout(LONGEST_SILENCE, lines.recv()).await {
            Ok(Some(())) => {}
            Ok(None) => return Ok(()),
            Err(_) => bail!(Failure::new(
                Code::Timeout,
                "standard input has gone silent, so the Lease is released"
            )),
        }
        if let Some(other) = claim(context).await? {
            bail!(other.refusal());
        }
    }
}

/// Returns whoever else holds the lock or the Lease.
async fn claim(context: &Context) -> Result<Option<Holder>> {
    let (host, Hold { holder, lock }) = (&context.host, &context.input);
    match lock.claim(holder)? {
        Some((id, renewed)) => Ok(Some(Holder { id, renewed })),
        None => Ok(operation_lease::claim(host, holder).await),
    }
}
