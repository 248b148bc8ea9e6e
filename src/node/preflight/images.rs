//! Getting images before they are needed, so that a missing one is named instead of waited for.

use std::cell::RefCell;

use anyhow::Result;
use futures::{FutureExt, StreamExt};

use super::{Checks, Finding};
use crate::config::{CriSocket, NodeRegistration, PullPolicy};
use crate::io::host::Host;
use crate::io::host::cri::{PullFault, Runtime};

const CHECK: &str = "ImagePull";

/// `images`, and the runtime's sandbox image, without which no Pod starts.
pub async fn pull_images(
    host: &Host,
    socket: &CriSocket,
    images: &[String],
    policy: PullPolicy,
    serial: bool,
    ignored: &[String],
) -> Result<()> {
    let mut checks = Checks::without_name_check(host, ignored);
    if let Some(pulls) = Pulls::connect(host, socket, images, policy, &mut checks).await {
        pulls.provide_all(images, serial).await?;
        host.events().interrupt().or_cancel(pulls.provide_sandbox_image(images).map(Ok)).await?;
        checks.add(pulls.into_findings());
    }
    checks.finish()
}

/// [`pull_images`], as the node's registration asks for it.
pub async fn pull_for_node(host: &Host, node: &NodeRegistration, images: &[String]) -> Result<()> {
    let (policy, ignored) = (node.image_pull_policy, &node.ignore_preflight_errors);
    pull_images(host, &node.cri_socket, images, policy, node.image_pull_serial, ignored).await
}

/// For a runtime that may have yet to be given its sandbox image.
pub async fn pull_only(
    host: &Host,
    socket: &CriSocket,
    images: &[String],
    policy: PullPolicy,
) -> Result<()> {
    let mut checks = Checks::without_name_check(host, &[]);
    if let Some(pulls) = Pulls::connect(host, socket, images, policy, &mut checks).await {
        pulls.provide_all(images, true).await?;
        checks.add(pulls.into_findings());
    }
    checks.finish()
}

struct Pulls<'a> {
    host: &'a Host,
    runtime: Runtime<'a>,
    policy: PullPolicy,
    failures: RefCell<Vec<FailedPull>>,
    findings: RefCell<Vec<Finding>>,
}

/// One cause, and all the images that it keeps away.
struct FailedPull {
    images: Vec<String>,
    fault: PullFault,
    words: String,
}

impl<'a> Pulls<'a> {
    async fn connect(
        host: &'a Host,
        socket: &CriSocket,
        images: &[String],
        policy: PullPolicy,
        checks: &mut Checks<'_>,
    ) -> Option<Self> {
        let is_needed = policy != PullPolicy::Never && !images.is_empty();
        if host.is_dry_run() {
            if is_needed {
                host.events().step(format!("would pull ({policy}) {}", images.join(", ")));
            }
            return None;
        }
        match host.runtime(socket).await {
            Ok(runtime) => Some(Self {
                host,
                runtime,
                policy,
                failures: RefCell::default(),
                findings: RefCell::default(),
            }),
            Err(error) => {
                checks.add([Finding::of_error(CHECK, &error).fatal_if(is_needed)]);
                None
            }
        }
    }

    async fn provide_all(&self, images: &[String], serial: bool) -> Result<()> {
        let at_once = if serial { 1 } else { images.len().max(1) };
        let pulls =
            futures::stream::iter(images).for_each_concurrent(at_once, |image| self.provide(image));
        self.host.events().interrupt().or_cancel(pulls.map(Ok)).await
    }

    async fn provide(&self, image: &str) {
        if self.policy != PullPolicy::Always && self.has(image).await {
            return self.host.events().detail(format!("{image} is present"));
        }
        if self.policy == PullPolicy::Never {
            let message =
                format!("{image} is not on this host and imagePullPolicy is Never; import it");
            return self.findings.borrow_mut().push(Finding::warning(CHECK, message));
        }
        if self.joins_failure(image, PullFault::is_of_the_registry) {
            return;
        }
        self.host.events().step(format!("pulling {image}"));
        let Err(error) = self.runtime.pull_image(image).await else { return };
        let (fault, words) = (PullFault::of(&error), error.root_cause().to_string());
        if fault == PullFault::Other || !self.joins_failure(image, |earlier| earlier == fault) {
            let images = vec![image.to_owned()];
            self.failures.borrow_mut().push(FailedPull { images, fault, words });
        }
    }

    /// Adds `image` to a failure of its registry, if there is such a one.
    fn joins_failure(&self, image: &str, is_meant: impl Fn(PullFault) -> bool) -> bool {
        let mut failures = self.failures.borrow_mut();
        let is_same =
            |it: &&mut FailedPull| registry(&it.images[0]) == registry(image) && is_meant(it.fault);
        failures.iter_mut().find(is_same).map(|it| it.images.push(image.to_owned())).is_some()
    }

    /// The runtime pulls it by itself whatever the policy is, but only with the first Pod.
    async fn provide_sandbox_image(&self, provided: &[String]) {
        let Ok(status) = self.runtime.status().await else { return };
        let Some(image) = status.sandbox_image.as_ref().filter(|it| !provided.contains(it)) else {
            return;
        };
        if self.has(image).await || self.joins_failure(image, PullFault::is_of_the_registry) {
            return;
        }
        self.host.events().step(format!("pulling {image}"));
        let Err(error) = self.runtime.pull_image(image).await else { return };
        let fault = PullFault::of(&error);
        if fault == PullFault::Credentials && self.joins_failure(image, |earlier| earlier == fault)
        {
            return;
        }
        let message = format!(
            "no Pod can start, since {} cannot pull its sandbox image {image}: {}; correct {} and restart the runtime, or {}",
            status.name,
            error.root_cause(),
            status.sandbox_setting(),
            fault.fix(registry(image), self.runtime.is_containerd())
        );
        self.findings.borrow_mut().push(Finding::failure(CHECK, message));
    }

    async fn has(&self, image: &str) -> bool {
        self.runtime.has_image(image).await.unwrap_or(false)
    }

    fn into_findings(self) -> Vec<Finding> {
        let finding = |FailedPull { images, fault, words }| {
            let fix = fault.fix(registry(&images[0]), self.runtime.is_containerd());
            let mut message = format!("cannot pull {}: {words}; {fix}", images[0]);
            if images.len() > 1 {
                message += &format!("\nThe same holds for {}", images[1..].join(", "));
            }
            Finding::failure(CHECK, message)
        };
        self.failures.take().into_iter().map(finding).chain(self.findings.take()).collect()
    }
}

fn registry(image: &str) -> &str {
    image.split('/').next().unwrap_or(image)
}
