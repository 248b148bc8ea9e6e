//! Why the kubelet has made no container for a static Pod, going by its own log.

use crate::components::static_pods::Component;
use crate::report::error::{Code, Failure};
use crate::report::text::quote_log;

const IMAGE: &str = "import or pull that image, or correct imageRepository and the version";
const MANIFEST: &str = "correct the patches, extraEnvs or extraVolumes that went into its manifest";
const RUNTIME: &str = "check the runtime's sandbox image, its cgroup driver and its log";

/// The kubelet's words, how many times they must come to be more than bad luck, and what fixes it.
const SIGNS: [(&str, usize, &str); 8] = [
    ("Could not process manifest file", 1, MANIFEST),
    ("with InvalidImageName", 1, IMAGE),
    ("with ErrImageNeverPull", 1, IMAGE),
    ("with ErrImagePull", 2, IMAGE),
    ("hostPath type check failed", 3, "create that file or directory, or correct extraVolumes"),
    ("with CreatePodSandboxError", 2, RUNTIME),
    ("with CreateContainerConfigError", 2, MANIFEST),
    ("with CreateContainerError", 2, RUNTIME),
];
/// These come from a runtime that is slow, or that is still clearing up after a power cut.
const PASSING: [&str; 4] = ["is reserved", "eadline", "context canceled", "Unavailable"];

/// The kubelet's latest error about the component, or an error once it is certain to last.
pub fn explain(component: Component, log: &[String]) -> Result<Option<&str>, Failure> {
    let names = [
        format!("kube-system/{component}-"),
        format!("pod \"{component}-"),
        format!("/{component}.yaml"),
    ];
    let is_about_it = |line: &&String| names.iter().any(|name| line.contains(name));
    let lines = log.iter().filter(is_about_it);
    let lines: Vec<_> = lines.filter(|line| !PASSING.iter().any(|it| line.contains(it))).collect();
    let mut latest = None;
    for (sign, needed, step) in SIGNS {
        let said: Vec<_> = lines.iter().filter(|line| line.contains(sign)).collect();
        let Some(last) = said.last() else { continue };
        if said.len() >= needed {
            let message = format!("the kubelet cannot start {component}:{}", quote_log(&[last]));
            let step = format!("{step}, and run this command again");
            return Err(Failure::new(Code::ComponentFailed, message).next_step(step));
        }
        latest = Some(sign.trim_start_matches("with "));
    }
    Ok(latest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failed_sync(pod: &str, reason: &str) -> String {
        format!(r#"E1225 "Error syncing pod" err="failed with {reason}" pod="kube-system/{pod}""#)
    }

    #[test]
    fn only_a_repeated_error_about_this_pod_is_final() {
        let pull = failed_sync("etcd-cp1", "ErrImagePull");
        let mut log = vec![pull.clone(), failed_sync("kube-scheduler-cp1", "ErrImagePull")];
        assert_eq!(explain(Component::Etcd, &log).unwrap(), Some("ErrImagePull"));
        assert_eq!(explain(Component::ApiServer, &log).unwrap(), None);
        log.push(pull);
        assert!(explain(Component::Etcd, &log).is_err());
    }

    #[test]
    fn a_slow_runtime_is_no_fault() {
        let log = vec![failed_sync("etcd-cp1", "CreateContainerError: name is reserved"); 9];
        assert_eq!(explain(Component::Etcd, &log).unwrap(), None);
    }
}
