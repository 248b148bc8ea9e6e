//! Which machine a Node belongs to, where two have joined under its name at the same moment.

use std::net::IpAddr;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Node;

use crate::io::kube::{Cluster, ResourceExt};

/// An address of the machine. Clones share a machine id, but cannot share that.
const ANNOTATION: &str = "kubestrap.io/joined-from";

pub fn claim_on(node: &Node) -> Option<&String> {
    node.annotations().get(ANNOTATION)
}

/// Returns the other machine's claim, if it came first. `replaced` is that of one that is gone.
pub async fn claim(
    cluster: &Cluster,
    name: &str,
    own: IpAddr,
    replaced: Option<&String>,
) -> Result<Option<String>> {
    let own = own.to_string();
    let claim_if_free = |node: &mut Node| {
        if claim_on(node).is_none_or(|claim| Some(claim) == replaced) {
            node.annotations_mut().insert(ANNOTATION.to_owned(), own.clone());
        }
        Ok(())
    };
    let node = cluster.modify("", name, claim_if_free).await?;
    let node = node.with_context(|| format!("Node {name} was deleted"))?;
    Ok(claim_on(&node).filter(|claim| **claim != own).cloned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::io::kube::meta;
    use crate::report::events::Recorder;

    #[tokio::test]
    async fn the_first_claim_stands_until_its_machine_is_known_to_be_gone() {
        let cluster = Cluster::in_memory(&Recorder::start().0);
        cluster.create(&Node { metadata: meta("", "w"), ..Node::default() }).await.unwrap();
        let (first, second) = ("192.0.2.1".to_owned(), "192.0.2.2".to_owned());
        let other_claim = async |own: &str, replaced| {
            claim(&cluster, "w", own.parse().unwrap(), replaced).await.unwrap()
        };

        assert_eq!(other_claim(&first, None).await, None);
        assert_eq!(other_claim(&second, None).await.as_ref(), Some(&first));
        assert_eq!(other_claim(&first, None).await, None);
        assert_eq!(other_claim(&second, Some(&first)).await, None);
        assert_eq!(other_claim("192.0.2.3", Some(&first)).await.as_ref(), Some(&second));
    }
}
