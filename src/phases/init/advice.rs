//! For a repeated init that asks for something else: the commands that would make it so.

use std::collections::BTreeSet;

use crate::phases::reconfigure;

/// What differs between the node and what init is asked for.
#[derive(Default)]
pub struct Mismatch {
    /// Of the settings.
    pub paths: Vec<String>,
    /// The phases of the addons that the cluster lacks.
    pub addon_phases: Vec<String>,
    /// The addons that only the cluster has.
    pub unlisted: Vec<String>,
    /// `--patches` with its directory, if they differ.
    pub patches_flag: String,
}

impl Mismatch {
    /// `file` is `None` if flags have a part in the cluster's settings, since `reconfigure` takes none.
    pub fn advice(&self, program: &str, file: Option<&str>) -> String {
        let phase = |name: &str| match file {
            Some(file) => format!("run `{program} init phase {name} --config {file}`"),
            None => format!("run `{program} init phase {name}` with the same file and flags"),
        };
        let mut steps: Vec<String> = Vec::new();
        for path in &self.paths {
            let is = |starts: &[&str]| starts.iter().any(|start| path.starts_with(start));
            let step = match file {
                _ if is(&["kubernetesVersion"]) => {
                    format!(
                        "to move to another version, see `{program} upgrade plan`; else ask for the cluster's"
                    )
                }
                _ if reconfigure::is_fixed(path)
                    || is(&["localAPIEndpoint", "nodeRegistration.name"]) =>
                {
                    format!("ask for the present {path}, which no command changes")
                }
                _ if is(&["nodeRegistration.taints"]) => phase("mark-control-plane"),
                _ if is(&["nodeRegistration"]) => phase("kubelet-start"),
                Some(file) if self.unlisted.is_empty() => {
                    format!("run `{program} reconfigure --config {file}{}`", self.patches_flag)
                }
                Some(file) => format!(
                    "add {} to `addons` in {file}, since reconfiguring removes an addon that is not listed, and run this again",
                    self.unlisted.join(", ")
                ),
                None => format!(
                    "make the change in the file that `{program} config view` prints, and give that to `{program} reconfigure --config FILE`"
                ),
            };
            steps.push(step);
        }
        steps.extend(self.addon_phases.iter().map(|name| phase(name)));
        let mut seen = BTreeSet::new();
        steps.retain(|step| seen.insert(step.clone()));
        steps.join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reconfigure_is_advised_only_for_what_it_changes_and_where_it_removes_no_addon() {
        let advice = |path: &str, unlisted: &[&str]| {
            let unlisted = unlisted.iter().map(ToString::to_string).collect();
            Mismatch { paths: vec![path.to_owned(); 2], unlisted, ..Mismatch::default() }
                .advice("k", Some("f"))
        };
        assert_eq!(advice("scheduler.extraArgs.v", &[]), "run `k reconfigure --config f`");
        assert_eq!(
            advice("nodeRegistration.kubeletExtraArgs.v", &[]),
            "run `k init phase kubelet-start --config f`"
        );
        for text in [
            advice("scheduler.extraArgs.v", &["kube-proxy"]),
            advice("networking.podSubnet", &[]),
            advice("kubernetesVersion", &[]),
        ] {
            assert!(!text.contains("k reconfigure") && !text.contains("reset"), "{text}");
        }
    }
}
