//! Looking for images and pulling them.

use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, timeout};

use super::messages::{ById, Download, ImageSpec, List, One};
use super::{PullFault, QUICK, Refusal, Runtime};
use crate::report::events::Event;

/// Runtimes give up on a stalled download themselves; this only bounds one that never does.
const LONGEST_PULL: Duration = Duration::from_secs(60 * 60);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);
const ATTEMPTS: u32 = 3;
const PAUSE_BETWEEN_ATTEMPTS: Duration = Duration::from_secs(1);

fn about(image: &str) -> One<ImageSpec> {
    One { item: Some(ImageSpec::named(image)) }
}

impl Runtime<'_> {
    pub async fn has_image(&self, image: &str) -> Result<bool> {
        let answer: One<ById> = self.call("ImageService/ImageStatus", about(image), QUICK).await?;
        Ok(answer.item.is_some())
    }

    pub async fn pull_image(&self, image: &str) -> Result<()> {
        // A pulled image does not count as a change of the node.
        if self.host.is_dry_run() {
            self.host.events.step(format!("would pull {image}"));
            return Ok(());
        }
        let started = Instant::now();
        let mut pull = pin!(self.pull_with_retries(image));
        loop {
            if let Ok(result) = timeout(PROGRESS_INTERVAL, &mut pull).await {
                return result;
            }
            let (what, seen) = (format!("image {image}"), self.progress().await);
            self.host.events.emit(Event::Waiting { what, seen, elapsed: started.elapsed() });
        }
    }

    async fn pull_with_retries(&self, image: &str) -> Result<()> {
        let mut attempt = 1;
        loop {
            match self.call("ImageService/PullImage", about(image), LONGEST_PULL).await {
                Err(error) if attempt < ATTEMPTS && may_pass(&error) => {
                    self.host.events.step(format!("trying again after: {}", error.root_cause()));
                }
                result => return result,
            }
            attempt += 1;
            sleep(PAUSE_BETWEEN_ATTEMPTS).await;
        }
    }

    async fn progress(&self) -> String {
        let path = "/containerd.services.content.v1.Content/ListStatuses".to_owned();
        let downloads = self.call_path::<List<Download>>(path, (), PROGRESS_INTERVAL).await;
        let layers = downloads.unwrap_or_default().items;
        let received: f64 = layers.iter().map(|layer| layer.received as f64 / 1e6).sum();
        let total: f64 = layers.iter().map(|layer| layer.total as f64 / 1e6).sum();
        if total > 0.0 {
            format!("{received:.1} of {total:.1} MB of the layers now downloading")
        } else {
            "pulling".to_owned()
        }
    }
}

fn may_pass(error: &anyhow::Error) -> bool {
    use tonic::Code::{InvalidArgument, NotFound, PermissionDenied, Unauthenticated};
    PullFault::of(error).may_pass()
        && error.downcast_ref::<Refusal>().is_some_and(|Refusal(status)| {
            !matches!(
                status.code(),
                InvalidArgument | NotFound | PermissionDenied | Unauthenticated
            )
        })
}
