//! What a reset leaves behind, by design or because it had to.

use std::path::{Path, PathBuf};

use super::Context;
use crate::config::LocalEtcd;
use crate::error::{Code, Failure};
use crate::host::{Host, Kept, paths};
use crate::static_pods::{self, Component};

const CNI_CONFIGURATION: &str = "/etc/cni/net.d";
/// A read-only disk would otherwise list every file.
const MOST_LISTED: usize = 20;

/// Folders that only the manifests name, noted before those go.
pub struct Places {
    etcd: PathBuf,
    certificates: PathBuf,
}

impl Places {
    pub fn observe(host: &Host) -> Self {
        let volume = |component, name| {
            static_pods::host_path(&static_pods::read(host, component).ok()??, name)
                .map(PathBuf::from)
        };
        Self {
            etcd: volume(Component::Etcd, "etcd-data").unwrap_or(LocalEtcd::default().data_dir),
            certificates: volume(Component::ApiServer, "k8s-certs").unwrap_or(paths::PKI.into()),
        }
    }

    pub fn left_alone(&self, context: &Context) -> String {
        let (host, config) = (&context.host, &context.input.config);
        let mut lines = vec![
            "reset leaves these to you:".to_owned(),
            "- this node's Node object, if the cluster lives on: `kubestrap node remove NAME`"
                .to_owned(),
            "- packet-filter and IPVS rules, and the CNI's interfaces: a reboot clears them"
                .to_owned(),
            "- copies of kubeconfigs, such as ~/.kube/config".to_owned(),
        ];
        // A dry run has emptied nothing, so there a full folder says nothing.
        let planned = |yes: bool| yes && host.is_dry_run();
        let etcd_goes = planned(
            !host.exists(Component::Etcd.manifest_path())
                && context.selection.runs(super::REMOVE_ETCD_MEMBER),
        );
        for (what, folder, goes) in [
            ("the CNI's configuration", Path::new(CNI_CONFIGURATION), false),
            ("backups", Path::new(paths::BACKUPS), planned(config.cleanup_tmp_dir)),
            ("etcd's data", &self.etcd, etcd_goes),
            (
                "certificates",
                &self.certificates,
                planned(self.certificates == config.certificates_dir),
            ),
        ] {
            let entries = host.list(folder).unwrap_or_default();
            if !goes && entries.iter().any(|entry| !entry.ends_with("lost+found")) {
                lines.push(format!("- {what} in {}", folder.display()));
            }
        }
        lines.join("\n")
    }
}

pub fn incomplete(kept: &[Kept]) -> Failure {
    let mut lines = vec!["these were left as they are, with their data:".to_owned()];
    lines.extend(kept.iter().take(MOST_LISTED).map(Kept::to_string));
    if kept.len() > MOST_LISTED {
        lines.push(format!("and {} more", kept.len() - MOST_LISTED));
    }
    Failure::new(Code::Failed, lines.join("\n")).next_step(
        "free them (`fuser -vm PATH` shows what uses a mount) and unmount them, then reset again",
    )
}
