//! What `etcd restore` returns.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::report::result::CommandResult;

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RestoreResult {
    pub node: String,
    /// When the archive was taken.
    #[schemars(with = "String")]
    pub taken: Timestamp,
    /// The directory with this node's previous files.
    pub backup: Option<String>,
    /// Where etcd's previous data is, if it had any.
    pub old_data: Option<String>,
    /// The members that have to join again.
    pub other_members: Option<Vec<String>>,
    #[serde(skip)]
    pub finished: Option<Finished>,
}

pub struct Finished {
    pub may_have_other_members: bool,
    pub others_in_archive: Vec<String>,
}

impl CommandResult for RestoreResult {
    fn text(&self) -> Option<String> {
        let finished = self.finished.as_ref()?;
        let mut text = format!(
            "The cluster is back as it was at {:.0}, with {} as etcd's only member.",
            self.taken, self.node
        );
        if finished.may_have_other_members {
            text += "\nOn any other control-plane node, run `kubestrap reset --force` and join it again. For the command, run here:\n  \
                     kubestrap token create --print-join-command --certificate-key $(kubestrap init phase upload-certs --upload-certs | tail -1)";
        }
        if !finished.others_in_archive.is_empty() {
            text += &format!(
                "\nThe archive's other control-plane nodes: {}. For one that will not return, run `kubestrap node remove NAME`.",
                finished.others_in_archive.join(", ")
            );
        }
        Some(text)
    }
}
