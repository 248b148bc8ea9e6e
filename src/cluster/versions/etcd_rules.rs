//! What etcd's own upgrade guides (<https://etcd.io/docs/v3.7/upgrades/>) ask for.

use anyhow::{Result, bail};
use serde_json::Value;

use crate::components::static_pods;
use crate::config::release::{Minor, Version};
use crate::report::error::{Code, Failure};

/// What entering one etcd minor takes.
struct Rule {
    minor: Minor,
    /// Every member must run at least this.
    required: Version,
    /// What etcd's guide asks for. No Kubernetes release in the table ships it.
    advised: Version,
    /// Without `advised`, members that were removed long ago can come back and cost the quorum, so
    /// an upgrade passes through it. Where no such fault is known, it only warns.
    fixes_a_fault: bool,
}

static RULES: [Rule; 2] = [
    Rule {
        minor: Minor::new(3, 6),
        required: Version::new(3, 5, 20),
        advised: Version::new(3, 5, 26),
        fixes_a_fault: true,
    },
    Rule {
        minor: Minor::new(3, 7),
        required: Version::new(3, 6, 0),
        advised: Version::new(3, 6, 11),
        fixes_a_fault: false,
    },
];

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// The next manifest may be written.
    Go { warning: Option<String> },
    /// The same, once the member has run from this image.
    GoThrough { image: String },
    /// etcd stays as it is, and the rest of the upgrade goes on.
    Skip { reason: String },
}

/// Checks giving the member that runs `local` the manifest `next`. `members` is what every member
/// runs, and `kubernetes` the version that the cluster comes from.
pub fn check(
    local: &Version,
    members: &[Version],
    next: &Value,
    kubernetes: &Version,
) -> Result<Verdict> {
    let image = static_pods::image(next).unwrap_or_default();
    let Some(target) = Version::of_image(image).map(|tagged| tagged.upstream()) else {
        let warning = format!("{image} names no version, so etcd's upgrade rules are not checked");
        return Ok(Verdict::Go { warning: Some(warning) });
    };
    let local = local.upstream();
    if target < local {
        let reason = format!("etcd {local} is newer than {target}, and is never downgraded");
        return Ok(Verdict::Skip { reason });
    }
    static_pods::check_etcd_flags(next)?;
    if target.minor() == local.minor() {
        return Ok(Verdict::Go { warning: None });
    }
    let oldest = members.iter().map(Version::upstream).fold(local.clone(), Version::min);
    let between = oldest.minor().plus(1);
    let rule = RULES.iter().find(|rule| rule.minor == between);
    if let Some(rule) = rule.filter(|rule| oldest < rule.required) {
        let message = format!(
            "etcd {between} needs every member at {} or later first, and one runs {oldest}",
            rule.required
        );
        bail!(Failure::new(Code::Preflight, message).next_step(way_to(rule, kubernetes)));
    }
    if target.minor() > between {
        let message = format!("going from etcd {oldest} to {target} would skip {between}");
        let step = pinning(&format!("a late {between} release"), kubernetes);
        bail!(Failure::new(Code::Preflight, message).next_step(step));
    }
    // Each member repairs its own data, so it is this one's version that counts.
    let Some(rule) = rule.filter(|rule| local < rule.advised) else {
        return Ok(Verdict::Go { warning: None });
    };
    let tag = tag_of(&rule.advised);
    if rule.fixes_a_fault {
        return Ok(Verdict::GoThrough { image: static_pods::with_tag(image, &tag) });
    }
    let warning = format!(
        "etcd's guide asks for {} or later before {between}, and this member runs {local}. It names \
         no fault, and Kubernetes' own defaults take this step. To follow the guide, first {}",
        rule.advised,
        pinning(&tag, kubernetes)
    );
    Ok(Verdict::Go { warning: Some(warning) })
}

/// The image that an older etcd may have to pass through on its way to `image`.
pub fn intermediate_image(image: &str) -> Option<String> {
    let minor = Version::of_image(image)?.minor();
    let rule = RULES.iter().find(|rule| rule.minor == minor && rule.fixes_a_fault)?;
    Some(static_pods::with_tag(image, &tag_of(&rule.advised)))
}

fn tag_of(version: &Version) -> String {
    format!("{}.{}-0", version.minor(), version.patch())
}

fn way_to(rule: &Rule, kubernetes: &Version) -> String {
    let is_enough = |patch: &Version| {
        patch.etcd_tag().parse::<Version>().is_ok_and(|etcd| {
            etcd.minor() == rule.required.minor() && etcd.upstream() >= rule.required
        })
    };
    let pin = pinning(&tag_of(&rule.advised), kubernetes);
    match kubernetes.minor().newest_known().filter(|it| it > kubernetes && is_enough(it)) {
        Some(patch) => format!(
            "upgrade every control-plane node to {patch}, which comes with etcd {}; or {pin}",
            patch.etcd_tag()
        ),
        None => pin,
    }
}

fn pinning(tag: &str, kubernetes: &Version) -> String {
    format!(
        "set etcd.local.imageTag to {tag} in ConfigMap kube-system/kubeadm-config, run `kubestrap \
         upgrade apply {kubernetes}` here and `kubestrap upgrade node` on the other control-plane \
         nodes, then take the tag out again"
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::versions::{Survey, skew};
    use crate::components::patches::Patches;
    use crate::components::static_pods::{Component, NodeFacts};
    use crate::config::ClusterConfiguration;
    use crate::config::release::RELEASES;
    use crate::report::error::Report;

    /// The first member is the local one.
    fn verdict_for(members: &[&str], tag: &str, flag: &str) -> Result<Verdict, String> {
        let members: Vec<Version> = members.iter().map(|it| it.parse().unwrap()).collect();
        let etcd =
            json!({"name": "etcd", "image": format!("r/etcd:{tag}"), "command": ["etcd", flag]});
        let next = json!({"metadata": {"name": "etcd"}, "spec": {"containers": [etcd]}});
        check(&members[0], &members, &next, &Version::new(1, 33, 4)).map_err(|error| {
            let report = Report::from(&error);
            assert_eq!(report.code, Code::Preflight);
            format!("{}: {}", report.message, report.next_step.unwrap())
        })
    }

    const GO: Result<Verdict, String> = Ok(Verdict::Go { warning: None });

    #[test]
    fn the_oldest_member_decides_whether_the_next_minor_is_open() {
        let refusal = verdict_for(&["3.5.26", "3.5.16"], "3.6.5-0", "").unwrap_err();
        assert!(refusal.contains("v3.5.20") && refusal.contains("to v1.33.12"), "{refusal}");
        for local in ["3.5.20", "3.5.25"] {
            let through = Verdict::GoThrough { image: "r/etcd:3.5.26-0".to_owned() };
            assert_eq!(verdict_for(&[local, "3.6.5"], "3.6.5-0", ""), Ok(through));
        }
        assert_eq!(verdict_for(&["3.5.26", "3.5.21"], "3.6.5-0", ""), GO);
        assert_eq!(verdict_for(&["3.5.26", "3.6.5"], "3.6.5-0", ""), GO);
        let Ok(Verdict::Go { warning: Some(warning) }) = verdict_for(&["3.6.8"], "3.7.0-0", "")
        else {
            panic!("the default etcd of 1.36 may go to that of 1.37");
        };
        assert!(warning.contains("imageTag to 3.6.11-0") && !warning.contains("removed"));
        assert_eq!(verdict_for(&["3.6.11"], "3.7.0-0", ""), GO);
        assert!(
            verdict_for(&["3.6.11", "3.5.26"], "3.7.0-0", "").unwrap_err().contains("skip 3.6")
        );
    }

    #[test]
    fn every_release_can_be_upgraded_to_the_next_with_its_defaults() {
        for [from, to] in RELEASES.array_windows() {
            let (from, minor) = (from.default_version(), to.minor);
            let running = from.etcd_tag().parse::<Version>().unwrap();
            for to in (0..=to.default_version().patch()).map(|it| Version::new(1, minor.minor, it))
            {
                let config =
                    ClusterConfiguration { kubernetes_version: to.clone(), ..Default::default() };
                let (node, patches) = (NodeFacts::default(), Patches::default());
                let next = static_pods::render(Component::Etcd, &config, &node, &patches).unwrap();
                let verdict = check(&running, std::slice::from_ref(&running), &next, &from);
                assert!(verdict.is_ok(), "{from} to {to}: {verdict:?}");
                let (text, survey) = (from.to_string(), Survey::sample);
                let problems =
                    skew::problems(&survey(&[("a", &text, &text)]), &to, Default::default());
                assert!(problems.is_empty(), "{from} to {to}: {problems:?}");
            }
        }
    }

    #[test]
    fn an_older_tag_is_skipped_but_the_images_revision_is_not_older() {
        assert!(matches!(verdict_for(&["3.6.5"], "3.5.24-0", ""), Ok(Verdict::Skip { .. })));
        assert_eq!(verdict_for(&["3.5.16"], "3.5.16-0", ""), GO);
        assert!(matches!(
            verdict_for(&["3.5.16"], "mine", ""),
            Ok(Verdict::Go { warning: Some(_) })
        ));
    }

    #[test]
    fn flags_are_refused_from_the_minor_that_removed_them() {
        assert_eq!(verdict_for(&["3.5.26"], "3.5.26-0", "--enable-v2=true"), GO);
        assert!(
            verdict_for(&["3.5.26"], "3.6.5-0", "--enable-v2").unwrap_err().contains("v2store")
        );
        assert_eq!(verdict_for(&["3.5.26"], "3.6.5-0", "--experimental-memory-mlock=true"), GO);
        let refusal = verdict_for(&["3.6.11"], "3.7.0-0", "--experimental-memory-mlock=true");
        assert!(refusal.unwrap_err().contains("no longer has --experimental-memory-mlock:"));
    }
}
