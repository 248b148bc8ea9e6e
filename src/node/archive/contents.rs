//! Which of a node's files a blank host needs to take its place.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::MOST_SMALL_BYTES;
use crate::components::{kubelet, static_pods};
use crate::config::yaml::{self, Limits};
use crate::io::host::{Host, paths};
use crate::pki::KubeconfigFile;

/// A larger file in a mounted directory is taken for data, unless a flag names it.
const LARGEST_SETTINGS: u64 = 1 << 20;
const DEEPEST: usize = 6;
/// What a host has or makes by itself.
const OF_THE_HOST: [&str; 13] = [
    "/dev",
    "/proc",
    "/sys",
    "/run",
    "/var/run",
    "/var/log",
    "/lib/modules",
    "/usr/share/zoneinfo",
    "/etc/ssl/certs",
    "/etc/hosts",
    "/etc/localtime",
    "/etc/resolv.conf",
    paths::BACKUPS,
];

pub fn node_files(host: &Host) -> Result<BTreeSet<PathBuf>> {
    let mut files: BTreeSet<_> =
        KubeconfigFile::ALL.map(|file| file.path(paths::KUBERNETES)).into();
    files.extend(kubelet::FILES.into_iter().chain([paths::CLUSTER_CA]).map(PathBuf::from));
    files.insert(kubelet::own_certificate(host)?);
    // Not only the four components: kube-vip or a KMS plugin may be needed before the API serves.
    for path in host.list(paths::MANIFESTS)? {
        if is_hidden(&path) || host.is_directory(&path) {
            continue;
        }
        let bytes = host.require(&path)?;
        let documents = yaml::documents(&path.display().to_string(), &bytes, Limits::CONFIGURATION);
        for manifest in documents.iter().flatten() {
            Mounted::of(host, manifest, &mut files)?;
        }
        files.insert(path);
    }
    files.retain(|path| host.exists(path));
    let size = |path: &PathBuf| host.metadata(path).map_or(0, |it| it.len());
    let largest = files.iter().max_by_key(|path| size(path)).cloned().unwrap_or_default();
    // Leaves room for the index and the configuration.
    let most = MOST_SMALL_BYTES * 2 / 3;
    ensure!(
        files.iter().map(size).sum::<u64>() <= most,
        "the files that the manifests mount exceed {} MiB; the largest is {}",
        most >> 20,
        largest.display()
    );
    Ok(files)
}

pub fn directory_modes(host: &Host, files: &BTreeSet<PathBuf>) -> BTreeMap<PathBuf, u32> {
    let directories = files.iter().flat_map(|file| file.ancestors().skip(1));
    directories.filter_map(|it| Some((it.to_owned(), host.metadata(it)?.mode() & 0o777))).collect()
}

/// A link comes back as a file, outside the directories that may have kept others from its target.
pub fn mode_to_restore(host: &Host, path: &Path) -> u32 {
    let mode = host.metadata(path).map_or(0o600, |it| it.mode());
    if host.is_behind_private_link(path) { mode & 0o700 } else { mode }
}

struct Mounted<'a> {
    host: &'a Host,
    /// The files and directories that flags name, as the host sees them.
    named: Vec<PathBuf>,
    audit_log: Option<PathBuf>,
}

impl<'a> Mounted<'a> {
    fn of(host: &'a Host, manifest: &Value, files: &mut BTreeSet<PathBuf>) -> Result<()> {
        let values = static_pods::command_line(manifest).filter_map(|word| word.rsplit('=').next());
        let on_host = |value| static_pods::path_on_host(manifest, value);
        let audit_log = static_pods::flag_value(manifest, "audit-log-path").and_then(on_host);
        let mounted = Self { host, named: values.filter_map(on_host).collect(), audit_log };
        let data = static_pods::data_directory(manifest).map(Path::new);
        for volume in manifest["spec"]["volumes"].as_array().into_iter().flatten() {
            let Some(path) = volume["hostPath"]["path"].as_str().map(Path::new) else { continue };
            if Some(path) != data && !belongs_to_the_host(path) {
                mounted.walk(path, 0, files)?;
            }
        }
        let is_setting = |path: &&PathBuf| {
            mounted.is_file(path) && !mounted.is_log(path) && !path.starts_with("/dev")
        };
        files.extend(mounted.named.iter().filter(is_setting).cloned());
        Ok(())
    }

    fn walk(&self, path: &Path, depth: usize, files: &mut BTreeSet<PathBuf>) -> Result<()> {
        let Some(metadata) = self.host.metadata(path) else { return Ok(()) };
        let left_out = |reason| {
            let message = format!("{} is not saved: {reason}", path.display());
            self.host.events().warn("file-not-saved", message)
        };
        if belongs_to_the_host(path)
            || self.is_log(path)
            || self.named.iter().any(|it| it == path) && metadata.is_file()
        {
            return Ok(());
        }
        if metadata.is_dir() && depth < DEEPEST {
            let entries = self.host.list(path)?;
            return entries.iter().try_for_each(|entry| self.walk(entry, depth + 1, files));
        }
        match metadata.is_file() {
            false => left_out("it is a socket or the like, or nested too deeply"),
            true if metadata.len() > LARGEST_SETTINGS => {
                left_out("it is over 1 MiB, and no flag names it")
            }
            true => drop(files.insert(path.components().collect())),
        }
        Ok(())
    }

    fn is_file(&self, path: &Path) -> bool {
        self.host.metadata(path).is_some_and(|it| it.is_file())
    }

    /// Rotated audit logs have the time between the name's stem and its ending.
    fn is_log(&self, path: &Path) -> bool {
        let is_rotated = |log: &PathBuf| {
            let start = format!("{}-2", log.with_extension("").display());
            path == log || path.to_string_lossy().starts_with(&start)
        };
        path.extension().is_some_and(|ending| ending == "log" || ending == "kubestrap-partial")
            || self.audit_log.as_ref().is_some_and(is_rotated)
    }
}

fn belongs_to_the_host(path: &Path) -> bool {
    let mut places = OF_THE_HOST.iter().chain(&static_pods::OPTIONAL_CA_DIRECTORIES);
    places.any(|place| path.starts_with(place))
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::io::host::FileMode;
    use crate::report::events::Recorder;

    #[test]
    fn settings_are_saved_and_logs_and_data_are_not() {
        let (scratch, (events, said)) = (tempfile::tempdir().unwrap(), Recorder::start());
        let (host, large) = (Host::new(&events), LARGEST_SETTINGS as usize + 1);
        for (name, size) in [
            ("policy.yaml", 1),
            ("sub/ca.pem", 1),
            ("named", large),
            ("data", large),
            ("audit", 1),
            ("audit-2030-01-01", 1),
        ] {
            host.write(scratch.path().join(name), vec![0; size], FileMode::Private).unwrap();
        }
        let container = json!({"command": ["--audit-log-path=/in/audit", "--keys=/in/named"], "volumeMounts": [{"name": "v", "mountPath": "/in"}]});
        let manifest = json!({"spec": {"containers": [container], "volumes": [{"name": "v", "hostPath": {"path": scratch.path()}}]}});
        let mut files = BTreeSet::new();

        Mounted::of(&host, &manifest, &mut files).unwrap();

        assert_eq!(
            files,
            ["named", "policy.yaml", "sub/ca.pem"].map(|name| scratch.path().join(name)).into()
        );
        assert!(said.text().contains("data is not saved"));
    }
}
