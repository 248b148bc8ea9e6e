//! Holding the cluster through `lease hold` on one control-plane host. That command ends with its
//! connection, so a run that is killed frees the cluster at once.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde_json::Value;
use tokio::sync::{Notify, oneshot};

use super::remote::{Remote, result_of};
use super::survey::Surveyed;
use crate::phases::lease::ACQUIRE;

const HEARTBEAT: Duration = Duration::from_secs(2);
const LONGEST_RELEASE: Duration = Duration::from_secs(5);

pub struct Hold {
    /// `None` once it has ended.
    command: Option<LocalBoxFuture<'static, Result<()>>>,
    release: oneshot::Sender<()>,
    /// Another holder came first, so the hosts may have changed since the survey.
    pub has_waited: bool,
}

impl Hold {
    pub async fn acquire(remote: &Rc<Remote>, coordinator: &Surveyed) -> Result<Self> {
        let (release, released) = oneshot::channel();
        let (acquired, has_waited) = (Rc::new(Notify::new()), Rc::new(Cell::new(false)));
        let words = remote.words(
            coordinator.program(),
            &["lease", "hold", "--holder", &remote.holder, "--output=json"],
        );
        let (remote, host) = (remote.clone(), coordinator.host.clone());
        let (notify, waited) = (acquired.clone(), has_waited.clone());
        let mut command = async move {
            let take = |line: &str| {
                let event: Value = serde_json::from_str(line).unwrap_or_default();
                if event["event"] == "phase-finished" && event["phase"] == ACQUIRE {
                    notify.notify_one();
                } else if event["event"] == "waiting" {
                    waited.set(true);
                    remote.pass_on(&host, &event);
                }
                event.is_object()
            };
            let output = remote
                .ssh
                .run_with_heartbeat(&host, &words, HEARTBEAT, released.map(drop), take)
                .await?;
            result_of(&output, &output.stdout).map(drop).with_context(|| host.address.clone())
        }
        .boxed_local();
        tokio::select! {
            ended = &mut command => bail!(ended.err().context("`lease hold` has ended by itself")?),
            () = acquired.notified() => {}
        }
        Ok(Self { command: Some(command), release, has_waited: has_waited.get() })
    }

    /// Fails once another run could have begun.
    pub fn check(&mut self) -> Result<()> {
        let command = self.command.as_mut().context("the hold on the cluster is lost")?;
        let Some(ended) = command.now_or_never() else { return Ok(()) };
        self.command = None;
        Err(ended
            .err()
            .context("the hold on the cluster has ended")?
            .context("the hold on the cluster is lost"))
    }

    /// One that cannot be released expires.
    pub async fn release(self) {
        drop(self.release);
        if let Some(command) = self.command {
            let _ = tokio::time::timeout(LONGEST_RELEASE, command).await;
        }
    }
}
