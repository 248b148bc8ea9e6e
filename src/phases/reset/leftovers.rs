//! What a reset leaves behind, by design or because it had to.

use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

use super::Context;
use crate::components::static_pods::{self, Component};
use crate::config::LocalEtcd;
use crate::io::host::{Kept, paths};
use crate::node;
use crate::node::record::Record;
use crate::report::error::{Code, Failure};

const CNI_CONFIGURATION: &str = "/etc/cni/net.d";
/// A read-only disk would otherwise list every file.
const MOST_LISTED: usize = 20;

/// What only the node's files name, noted before those go.
pub struct Places {
    node: String,
    etcd: PathBuf,
    certificates: PathBuf,
}

impl Places {
    pub fn observe(context: &Context) -> Self {
        let host = &context.host;
        let of_member = context.input.etcd_directory.get().cloned().flatten();
        let recorded = Record::load(host).unwrap_or_default().manifests;
        let volume = |component: Component, name| {
            let live = static_pods::read(host, component).ok().flatten();
            static_pods::host_path(live.as_ref().or(recorded.get(component.name()))?, name)
                .map(PathBuf::from)
        };
        Self {
            node: node::own_name(host).unwrap_or_else(|_| host.hostname()),
            etcd: of_member
                .or(volume(Component::Etcd, "etcd-data"))
                .unwrap_or(LocalEtcd::default().data_dir),
            certificates: volume(Component::ApiServer, "k8s-certs").unwrap_or(paths::PKI.into()),
        }
    }

    pub fn report(&self, context: &Context) {
        let leftovers = self.leftovers(context);
        let lines: String = leftovers.iter().map(|leftover| format!("\n- {leftover}")).collect();
        context.events.note(format!("reset leaves these to you:{lines}"));
        context.result().leftovers = Some(leftovers);
    }

    fn leftovers(&self, context: &Context) -> Vec<Leftover> {
        let (host, config) = (&context.host, &context.input.config);
        let node = Leftover::new(
            "node-object",
            "its Node object, if the cluster lives on; on a control plane",
        );
        let mut found = vec![Leftover {
            command: Some(format!(
                "kubestrap node remove {}",
                shlex::try_quote(&self.node).unwrap_or_default()
            )),
            ..node
        }];
        if !context.input.removes_network_rules {
            let what = "kube-proxy's rules, until a reboot or a reset with --cleanup-network-rules";
            found.push(Leftover::new("network-rules", what));
        }
        found.push(Leftover::new("cni-state", "the CNI's interfaces and rules, until a reboot"));
        found.push(Leftover::new("kubeconfigs", "copies of kubeconfigs, such as ~/.kube/config"));
        let kept = host.kept_data(&self.etcd);
        for path in &kept {
            found.push(
                Leftover::new("kept-etcd-data", "etcd's data with every Secret").removable(path),
            );
        }
        // A dry run has emptied nothing, so there a full directory says nothing.
        let stays = |directory: &Path, is_emptied: bool| {
            let is_left = |entry: &PathBuf| !entry.ends_with("lost+found") && !kept.contains(entry);
            !(is_emptied && host.is_dry_run())
                && host.list(directory).unwrap_or_default().iter().any(is_left)
        };
        if stays(paths::BACKUPS.as_ref(), config.cleanup_tmp_dir) {
            found.push(
                Leftover::new("backups", "backups with keys and Secrets")
                    .removable(paths::BACKUPS.as_ref()),
            );
        }
        let etcd_goes = !host.exists(Component::Etcd.manifest_path())
            && context.selection.runs(super::REMOVE_ETCD_MEMBER);
        // These may be another program's too, so they get no command.
        for (kind, what, directory, is_emptied) in [
            ("cni-configuration", "the CNI's configuration", Path::new(CNI_CONFIGURATION), false),
            ("etcd-data", "etcd's data", &self.etcd, etcd_goes),
            (
                "certificates",
                "certificates",
                &self.certificates,
                self.certificates == config.certificates_dir,
            ),
        ] {
            found.extend(
                stays(directory, is_emptied).then(|| Leftover::new(kind, what).at(directory)),
            );
        }
        found
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Leftover {
    kind: &'static str,
    description: &'static str,
    path: Option<String>,
    /// It removes this, and nothing else.
    command: Option<String>,
}

impl Leftover {
    fn new(kind: &'static str, description: &'static str) -> Self {
        Self { kind, description, path: None, command: None }
    }

    fn at(self, path: &Path) -> Self {
        Self { path: Some(path.display().to_string()), ..self }
    }

    fn removable(self, path: &Path) -> Self {
        let command =
            shlex::try_quote(&path.to_string_lossy()).ok().map(|path| format!("rm -r {path}"));
        Self { command, ..self.at(path) }
    }
}

impl fmt::Display for Leftover {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.description)?;
        self.path.iter().try_for_each(|path| write!(out, " in {path}"))?;
        self.command.iter().try_for_each(|command| write!(out, ": `{command}`"))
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
