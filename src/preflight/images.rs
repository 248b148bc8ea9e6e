//! Getting images before they are needed, so that a missing one is named instead of waited for.

use std::cell::RefCell;

use anyhow::Result;
use futures::{FutureExt, StreamExt};

use super::Checks;
use super::finding::Finding;
use crate::config::{CriSocket, PullPolicy};
use crate::host::Host;
use crate::host::cri::Runtime;

const CHECK: &str = "ImagePull";

pub async fn pull_images(
    host: &Host,
    socket: &CriSocket,
    images: &[String],
    policy: PullPolicy,
    serial: bool,
    ignored: &[String],
) -> Result<()> {
    if host.is_dry_run() {
        if policy != PullPolicy::Never {
            host.events().step(format!("would pull ({policy}) {}", images.join(", ")));
        }
        return Ok(());
    }
    let mut checks = Checks::without_name_check(host, ignored);
    match host.runtime(socket).await {
        Err(error) => {
            checks.add([Finding::of_error(CHECK, &error).fatal_if(policy != PullPolicy::Never)]);
        }
        Ok(runtime) => {
            let silent = RefCell::default();
            let pulls = images.iter().map(|image| provide(host, &runtime, image, policy, &silent));
            let at_once = if serial { 1 } else { images.len().max(1) };
            let pulls = futures::stream::iter(pulls).buffered(at_once).collect();
            let findings: Vec<_> = host.events().interrupt().or_cancel(pulls.map(Ok)).await?;
            checks.add(findings.into_iter().flatten());
        }
    }
    checks.finish()
}

/// `silent` holds the registries that could not be reached, which are not waited for again.
async fn provide(
    host: &Host,
    runtime: &Runtime<'_>,
    image: &str,
    policy: PullPolicy,
    silent: &RefCell<Vec<String>>,
) -> Option<Finding> {
    if policy != PullPolicy::Always && runtime.has_image(image).await.unwrap_or(false) {
        host.events().detail(format!("{image} is present"));
        return None;
    }
    if policy == PullPolicy::Never {
        let message =
            format!("{image} is not on this host and imagePullPolicy is Never; import it");
        return Some(Finding::warning(CHECK, message));
    }
    let registry = image.split('/').next().unwrap_or(image).to_owned();
    if silent.borrow().contains(&registry) {
        return Some(Finding::failure(CHECK, format!("{image} is needed from there too")));
    }
    host.events().step(format!("pulling {image}"));
    let error = runtime.pull_image(image).await.err()?;
    if error.root_cause().to_string().contains("dial tcp") {
        silent.borrow_mut().push(registry);
    }
    let message = format!(
        "cannot pull {image}: {}; check the version, imageRepository and the runtime's way to the \
         registry, or import the image",
        error.root_cause()
    );
    Some(Finding::failure(CHECK, message))
}
