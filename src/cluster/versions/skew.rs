//! Which versions a cluster may move to.

use anyhow::{Result, bail};

use super::Survey;
use crate::components::static_pods::Component;
use crate::config::release::{Release, Version};
use crate::report::error::{Code, Failure};
use crate::report::events::Events;
use crate::report::text::some_of;

/// How many minors a kubelet may be behind an API server.
pub const KUBELET_LAG: u64 = 3;

#[derive(Clone, Copy, Debug, Default)]
pub struct Allowed {
    pub experimental: bool,
    pub release_candidates: bool,
    pub skew: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub message: String,
    pub next_step: String,
    /// Whether `--allow-version-skew` passes over it.
    pub can_be_forced: bool,
}

impl Problem {
    pub fn firm(message: impl Into<String>, next_step: impl Into<String>) -> Self {
        Self { message: message.into(), next_step: next_step.into(), can_be_forced: false }
    }

    fn forceable(message: String, next_step: impl Into<String>) -> Self {
        Self { can_be_forced: true, ..Self::firm(message, next_step) }
    }
}

/// Refuses a target that breaks a rule, and warns of each rule that `--allow-version-skew` passes over.
pub fn check(survey: &Survey, target: &Version, allowed: Allowed, events: &Events) -> Result<()> {
    let (forced, refused): (Vec<_>, Vec<_>) = (problems(survey, target, allowed).into_iter())
        .partition(|problem| problem.can_be_forced && allowed.skew);
    if !refused.is_empty() {
        let messages: Vec<_> = refused.iter().map(|it| it.message.as_str()).collect();
        let mut steps: Vec<_> = refused.iter().map(|it| it.next_step.as_str()).collect();
        if refused.iter().all(|problem| problem.can_be_forced) {
            steps.push("or accept the risk with --allow-version-skew");
        }
        bail!(Failure::new(Code::Preflight, messages.join("; ")).next_step(steps.join("; ")));
    }
    for problem in forced {
        events.warn(
            "version-skew",
            format!("{}; going on because of --allow-version-skew", problem.message),
        );
    }
    Ok(())
}

/// Every rule that `target` breaks, those that `--allow-version-skew` would pass over included.
pub fn problems(survey: &Survey, target: &Version, allowed: Allowed) -> Vec<Problem> {
    if let Err(unsupported) = Release::of(target) {
        let step = "choose a version in that range, or use a kubestrap that knows this one";
        return vec![Problem::firm(unsupported.to_string(), step)];
    }
    let target = target.upstream();
    let single =
        [too_far(survey, &target), backwards(survey, &target), check_prerelease(&target, allowed)];
    single.into_iter().flatten().chain(kubelets(survey, &target)).collect()
}

fn too_far(survey: &Survey, target: &Version) -> Option<Problem> {
    let (oldest, newest) = survey.api_server_range();
    let next = oldest.minor().plus(1);
    if target.minor() <= next {
        return None;
    }
    if newest.minor() > oldest.minor() {
        let behind = survey.control_planes().filter(|node| {
            node.version(Component::ApiServer).is_some_and(|it| it.minor() < newest.minor())
        });
        let names = some_of(behind.map(|node| node.name.as_str()));
        let names = names.unwrap_or("the node that answered".to_owned());
        return Some(Problem::firm(
            format!("the upgrade to {newest} is not finished: {names} still on {}", oldest.minor()),
            format!("run `kubestrap upgrade node` on {names} first"),
        ));
    }
    let between = next.newest_known().map_or(next.to_string(), |version| version.to_string());
    Some(Problem::firm(
        format!("going from {oldest} to {target} would skip Kubernetes {next}"),
        format!("upgrade to {between} first: `kubestrap upgrade plan` shows how"),
    ))
}

fn backwards(survey: &Survey, target: &Version) -> Option<Problem> {
    let (_, newest) = survey.api_server_range();
    let step = format!("choose {newest} or later");
    if target.minor().plus(1) < newest.minor() {
        let message = format!("{target} is more than one minor older than the cluster's {newest}");
        return Some(Problem::firm(message, step));
    }
    let message = format!("going from {newest} to {target} is a downgrade");
    (*target < newest).then(|| Problem::forceable(message, step))
}

fn check_prerelease(target: &Version, allowed: Allowed) -> Option<Problem> {
    let is_candidate = target.pre_release()?.starts_with("rc");
    if allowed.experimental || (is_candidate && allowed.release_candidates) {
        return None;
    }
    let kind = if is_candidate { "release-candidate" } else { "experimental" };
    Some(Problem::forceable(
        format!("{target} is a pre-release"),
        format!("pass --allow-{kind}-upgrades"),
    ))
}

fn kubelets(survey: &Survey, target: &Version) -> impl Iterator<Item = Problem> {
    let names = |is_meant: &dyn Fn(Option<&Version>) -> bool| {
        let nodes = survey.nodes.iter().filter(|node| is_meant(node.kubelet.as_ref()));
        some_of(nodes.map(|node| node.name.as_str()))
    };
    let old = names(&|it| it.is_some_and(|it| it.minor().plus(KUBELET_LAG) < target.minor()));
    let old = old.map(|names| {
        Problem::forceable(
            format!("the kubelet on {names} would be over {KUBELET_LAG} minors behind {target}"),
            "upgrade those kubelets first",
        )
    });
    let unknown = names(&|it| it.is_none()).map(|names| {
        Problem::forceable(
            format!("the kubelet on {names} reports no version"),
            "start those kubelets, or delete the Nodes that are gone",
        )
    });
    old.into_iter().chain(unknown)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::error::Report;
    use crate::report::events::Recorder;

    const SKEW: Allowed = Allowed { experimental: false, release_candidates: false, skew: true };

    fn refusal(survey: &Survey, target: &str, allowed: Allowed) -> Option<String> {
        let error = check(survey, &target.parse().unwrap(), allowed, &Recorder::start().0).err()?;
        let report = Report::from(&error);
        assert_eq!(report.code, Code::Preflight);
        Some(format!("{}: {}", report.message, report.next_step.unwrap()))
    }

    #[test]
    fn each_rule_refuses_and_only_some_yield_to_the_flag() {
        let survey = Survey::sample(&[("cp", "v1.33.4", "v1.33.4")]);
        for fine in ["1.33.4", "1.33.4-acme.1", "1.33.9", "1.34.99"] {
            assert_eq!(refusal(&survey, fine, Allowed::default()), None);
        }
        for (target, said, yields) in [
            ("1.35.0", "upgrade to v1.34.10 first", false),
            ("1.38.0", "not supported", false),
            ("1.31.0", "more than one minor older", false),
            ("1.33.3", "downgrade", true),
            ("1.32.9", "downgrade", true),
            ("1.34.0-rc.1", "--allow-release-candidate-upgrades", true),
            ("1.34.0-beta.0", "--allow-experimental-upgrades", true),
        ] {
            let text = refusal(&survey, target, Allowed::default()).unwrap();
            assert!(
                text.contains(said) && text.contains("--allow-version-skew") == yields,
                "{text}"
            );
            assert_eq!(refusal(&survey, target, SKEW).is_none(), yields, "{target}");
        }
    }

    #[test]
    fn allowing_release_candidates_does_not_allow_betas() {
        let survey = Survey::sample(&[("cp", "v1.33.4", "v1.33.4")]);
        let allowed = Allowed { release_candidates: true, ..Default::default() };
        assert!(refusal(&survey, "1.34.0-rc.1", allowed).is_none());
        assert!(refusal(&survey, "1.34.0-beta.1", allowed).is_some());
    }

    #[test]
    fn a_control_plane_left_behind_stops_the_next_minor_only() {
        let survey = Survey::sample(&[("a", "v1.34.3", "v1.33.4"), ("b", "v1.33.4", "v1.33.4")]);
        assert!(refusal(&survey, "1.35.0", SKEW).unwrap().contains("upgrade node` on b first"));
        assert_eq!(refusal(&survey, "1.34.3", Allowed::default()), None);
    }

    #[test]
    fn kubelets_may_lag_three_minors() {
        let survey = Survey::sample(&[("cp", "v1.33.4", "v1.31.0"), ("w", "", "v1.30.9")]);
        assert!(refusal(&survey, "1.34.3", Allowed::default()).unwrap().contains("kubelet on w "));
        assert_eq!(refusal(&survey, "1.34.3", SKEW), None);
    }
}
