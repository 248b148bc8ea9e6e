//! The flags that the kubelet's systemd unit adds to the ones we write.

use std::io::Read;

use super::programs::output_of;
use super::{Host, paths};
use crate::config::Arg;

/// Where Debian's and RPM's packages let the operator set `KUBELET_EXTRA_ARGS`.
const OPERATOR_FILES: [&str; 2] = ["/etc/default/kubelet", "/etc/sysconfig/kubelet"];

impl Host {
    /// The flags in the unit, its drop-ins and its environment files, in that order.
    pub async fn kubelet_unit_flags(&self) -> Vec<Arg> {
        let query = ["show", "--property=Environment,EnvironmentFiles,ExecStart", "kubelet"];
        let unit = output_of("systemctl", &query).await.ok().flatten().unwrap_or_default();
        let listed = unit.lines().filter_map(|line| line.strip_prefix("EnvironmentFiles="));
        let mut files: Vec<&str> = listed.filter_map(|line| line.split(" (").next()).collect();
        if unit.trim().is_empty() {
            files.extend(OPERATOR_FILES);
        }
        let mut flags = flags_in(&unit);
        // Our own file is about to be rewritten from the configuration.
        for file in files.into_iter().filter(|file| *file != paths::KUBELET_FLAGS) {
            flags.extend(flags_in(&self.read_text(file).ok().flatten().unwrap_or_default()));
        }
        flags
    }

    /// Whether the unit starts the kubelet itself, and not a script or launcher that may add flags.
    pub async fn unit_runs_kubelet(&self) -> bool {
        let query = ["show", "--property=ExecStart", "kubelet"];
        let start = output_of("systemctl", &query).await.ok().flatten().unwrap_or_default();
        let program = start.split_whitespace().find_map(|word| word.strip_prefix("path="));
        // A snap's program is a link to its launcher.
        let Some(real) = program.and_then(|path| std::fs::canonicalize(path).ok()) else {
            return false;
        };
        let mut magic = [0; 4];
        real.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"kubelet"))
            && self.open(&real).is_ok_and(|mut file| file.read_exact(&mut magic).is_ok())
            && magic == *b"\x7fELF"
    }
}

/// A flag with no value is a switch turned on.
fn flags_in(text: &str) -> Vec<Arg> {
    let mut flags = Vec::new();
    for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        let line = line.replace(['"', '\''], "").replace("=--", "= --");
        let mut words = line.split_whitespace().peekable();
        while let Some(word) = words.next() {
            let Some(flag) = word.strip_prefix("--") else { continue };
            let (name, value) = flag.split_once('=').unwrap_or_else(|| {
                let is_value =
                    |next: &&str| !next.starts_with(['-', '$', ';', '\\']) && !next.ends_with('=');
                (flag, words.next_if(is_value).unwrap_or("true"))
            });
            flags.push(Arg::new(name, value));
        }
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_found_however_they_are_quoted_but_not_in_comments() {
        let text = "# KUBELET_EXTRA_ARGS=--v=9\n\
            KUBELET_EXTRA_ARGS=\"--fail-swap-on=false --node-ip 192.0.2.7\"\n\
            Environment=A=--fail-cgroupv1 \"B=--cgroup-driver='cgroupfs'\"\n";
        let flags: Vec<String> = flags_in(text).iter().map(ToString::to_string).collect();
        assert_eq!(
            flags.join(" "),
            "--fail-swap-on=false --node-ip=192.0.2.7 --fail-cgroupv1=true --cgroup-driver=cgroupfs"
        );
    }
}
