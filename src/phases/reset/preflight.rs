//! The last moment at which nothing has been touched.

use anyhow::Result;

use super::{
    CLEANUP_NODE, Context, REMOVE_ETCD_MEMBER, cleanup_node, membership, remove_etcd_member,
};
use crate::etcd::Leaving;
use crate::node::preflight::Checks;

pub async fn run(context: &Context) -> Result<()> {
    let (host, config) = (&context.host, &context.input.config);
    let mut checks = Checks::new(host, &config.ignore_preflight_errors);
    checks.root();
    checks.finish()?;

    // Whatever a later phase would refuse is refused now, before the first one deletes anything.
    if context.selection.runs(CLEANUP_NODE) {
        cleanup_node::directories_to_empty(context)?;
    }
    let mut question = format!("Take Kubernetes off {}", host.hostname());
    if context.selection.runs(REMOVE_ETCD_MEMBER)
        && let Some(directory) = remove_etcd_member::data_directory(context).await?
        && remove_etcd_member::is_in_use(host, &directory)
    {
        question += &match membership::decide(context, &directory).await?.leaving {
            Leaving::RemoveMember(_) | Leaving::DeleteData => {
                format!(" and delete its etcd data in {}", directory.display())
            }
            Leaving::KeepData(_) | Leaving::StaysListed(_) => ", keeping any etcd data".to_owned(),
            Leaving::Refused(_) => ", although etcd may lose its quorum for good".to_owned(),
        };
    }
    context.confirm_unless_forced(&question)
}
