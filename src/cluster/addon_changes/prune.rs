//! Which of the objects that an addon has dropped are deleted.

use std::collections::HashSet;

use anyhow::Result;
use derive_more::Display;
use serde_json::{Value, json};

use super::{Addons, read_all};
use crate::cluster::addons::release::{NAME_ANNOTATION, NAMESPACE_ANNOTATION, release_of};
use crate::cluster::addons::{State, StoredAddon};
use crate::config::Addon;
use crate::io::kube::{FIELD_MANAGER, ObjectId};

/// Deleting one of these deletes what others have put into it.
const CONTAINERS: [&str; 4] =
    ["CustomResourceDefinition", "Namespace", "PersistentVolume", "PersistentVolumeClaim"];
const HELM_POLICY: &str = "helm.sh/resource-policy";
/// Tells our own use of [`HELM_POLICY`] from a chart's.
const DEFERRED: &str = "kubestrap.io/pruned-by-kubestrap";

#[derive(Default)]
pub struct Pruning {
    /// In the order of deletion, as they are in the cluster.
    pub to_delete: Vec<Value>,
    pub kept: Vec<(ObjectId, Spared)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Display)]
pub enum Spared {
    #[display("another addon has it")]
    InUse,
    #[display("kubestrap did not create it")]
    NotOurs,
    #[display("it is annotated to be kept")]
    Annotated,
    #[display("it may hold data")]
    HoldsData,
}

impl Addons<'_> {
    /// Of the objects in `entry`, those that are not `wanted`. `in_use` are those of all addons that stay.
    pub(super) async fn pruning(
        &self,
        (entry, state): (&StoredAddon, &State),
        wanted: &HashSet<String>,
        in_use: &HashSet<String>,
    ) -> Result<Pruning> {
        let dropped: Vec<_> =
            entry.objects.iter().rev().filter(|id| !wanted.contains(&id.key())).collect();
        let mut pruning = Pruning::default();
        for live in read_all(self.cluster, &dropped).await? {
            let id = ObjectId::of(&live)?;
            let spared = match self.is_release_namespace(&live) {
                true => Some(Spared::InUse),
                false => reason_to_spare(entry, state, &id.key(), &live, in_use),
            };
            match spared.filter(|why| !(self.deletes_data && *why == Spared::HoldsData)) {
                Some(why) => pruning.kept.push((id, why)),
                None => pruning.to_delete.push(live),
            }
        }
        Ok(pruning)
    }

    /// Helm keeps a listed chart's release there.
    fn is_release_namespace(&self, live: &Value) -> bool {
        let mut listed =
            self.config.cluster.addons.iter().flatten().filter_map(Addon::release_namespace);
        live["kind"] == "Namespace" && listed.any(|it| live["metadata"]["name"] == it)
    }
}

impl Pruning {
    pub fn lines(&self) -> Vec<String> {
        let names: Vec<_> =
            self.to_delete.iter().flat_map(ObjectId::of).map(|id| id.to_string()).collect();
        let removed = (!names.is_empty()).then(|| format!("remove {}", names.join(", ")));
        removed
            .into_iter()
            .chain(self.kept.iter().map(|(id, why)| format!("keep {id}: {why}")))
            .collect()
    }
}

fn reason_to_spare(
    entry: &StoredAddon,
    state: &State,
    key: &str,
    live: &Value,
    in_use: &HashSet<String>,
) -> Option<Spared> {
    let mut managers = live["metadata"]["managedFields"].as_array().into_iter().flatten();
    let is_made_anew = match (state.uids.get(key), release_of(live)) {
        (_, Some(release)) => Some(release) != entry.release(),
        (Some(uid), None) => live["metadata"]["uid"] != **uid,
        // kubeadm may have installed it.
        _ if Addon::WITH_SWITCH.iter().any(|(it, _)| it.name() == entry.name) => false,
        // Its UID was not recorded, by an earlier release or by a run that failed.
        (None, None) => !managers.any(|it| it["manager"] == FIELD_MANAGER),
    };
    if in_use.contains(key) || in_use.iter().any(|other| depends_on(other, live)) {
        Some(Spared::InUse)
    } else if state.found.contains(key) || is_made_anew {
        Some(Spared::NotOurs)
    } else if is_kept_by_helm(live) && live["metadata"]["annotations"].get(DEFERRED).is_none() {
        Some(Spared::Annotated)
    } else {
        holds_data(live).then_some(Spared::HoldsData)
    }
}

/// Whether the object of this key would be deleted along with `live`.
fn depends_on(key: &str, live: &Value) -> bool {
    let text = |pointer| live.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    match text("/kind") {
        "Namespace" => key.contains(&format!(" {}/", text("/metadata/name"))),
        "CustomResourceDefinition" => {
            key.starts_with(&format!("{} {} ", text("/spec/group"), text("/spec/names/kind")))
        }
        _ => false,
    }
}

pub fn holds_data(object: &Value) -> bool {
    let takes_its_volumes =
        object["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete";
    takes_its_volumes || CONTAINERS.iter().any(|kind| object["kind"] == *kind)
}

pub fn is_kept_by_helm(live: &Value) -> bool {
    live["metadata"]["annotations"][HELM_POLICY] == "keep"
}

/// The merge patch after which Helm leaves the deletion of an object to us.
pub fn deferral() -> Value {
    json!({"metadata": {"annotations": {HELM_POLICY: "keep", DEFERRED: "true"}}})
}

/// The merge patch for an object that has passed from a chart to manifests.
pub fn without_helms_marks(live: &Value) -> Value {
    let mut names = vec![NAME_ANNOTATION, NAMESPACE_ANNOTATION];
    if live["metadata"]["annotations"].get(DEFERRED).is_some() {
        names.extend([DEFERRED, HELM_POLICY]);
    }
    json!({"metadata": {"annotations": Value::from_iter(names.into_iter().map(|name| (name, Value::Null)))}})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::addons::MadeRevision;

    #[test]
    fn only_what_an_addon_has_made_and_nothing_needs_is_deleted() {
        use Spared::*;
        let entry = StoredAddon {
            name: "mine".into(),
            objects: Vec::new(),
            digest: None,
            release_namespace: Some("here".into()),
        };
        let applied = State { uids: [("key".into(), "1".into())].into(), ..State::default() };
        let found = State { found: ["key".into()].into(), ..applied.clone() };
        let chart =
            State { revision: Some(MadeRevision { number: 1, digest: None }), ..State::default() };
        let of = |release: &str| json!({"metadata": {"annotations": {NAME_ANNOTATION: release, NAMESPACE_ANNOTATION: "here"}}});
        let kept = json!({"metadata": {"annotations": {HELM_POLICY: "keep"}}});
        let claims =
            json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}});
        for (state, patches, expected) in [
            (
                &State::default(),
                vec![json!({"metadata": {"managedFields": [{"manager": FIELD_MANAGER}]}})],
                None,
            ),
            (
                &State::default(),
                vec![json!({"metadata": {"managedFields": [{"manager": "kubectl"}]}})],
                Some(NotOurs),
            ),
            (
                &chart,
                vec![
                    of("mine"),
                    json!({"metadata": {"annotations": {NAMESPACE_ANNOTATION: "there"}}}),
                ],
                Some(NotOurs),
            ),
            (&applied, vec![], None),
            (&applied, vec![json!({"metadata": {"uid": "2"}})], Some(NotOurs)),
            (&applied, vec![of("other")], Some(NotOurs)),
            (&found, vec![], Some(NotOurs)),
            (&found, vec![json!({"kind": "Namespace"})], Some(NotOurs)),
            (&applied, vec![json!({"kind": "Namespace"})], Some(HoldsData)),
            (&applied, vec![claims], Some(HoldsData)),
            (&chart, vec![], Some(NotOurs)),
            (&chart, vec![of("mine")], None),
            (&chart, vec![of("mine"), kept], Some(Annotated)),
            (&chart, vec![of("mine"), deferral()], None),
            (
                &chart,
                vec![of("mine"), deferral(), json!({"kind": "PersistentVolumeClaim"})],
                Some(HoldsData),
            ),
        ] {
            let mut live = json!({"kind": "ConfigMap", "metadata": {"uid": "1"}});
            patches.iter().for_each(|patch| json_patch::merge(&mut live, patch));
            assert_eq!(
                reason_to_spare(&entry, state, "key", &live, &HashSet::new()),
                expected,
                "{live}"
            );
            assert_eq!(
                reason_to_spare(&entry, state, "key", &live, &["key".into()].into()),
                Some(InUse)
            );
        }
    }

    #[test]
    fn an_object_depends_on_its_namespace_and_its_definition() {
        let object = json!({"apiVersion": "a.test/v1", "kind": "Pool", "metadata": {"name": "x", "namespace": "net"}});
        let key = ObjectId::of(&object).unwrap().key();
        let space = |name| json!({"kind": "Namespace", "metadata": {"name": name}});
        let definition = |kind| json!({"kind": "CustomResourceDefinition", "spec": {"group": "a.test", "names": {"kind": kind}}});
        let all = [space("net"), definition("Pool"), space("et"), definition("Poo")];
        assert_eq!(all.map(|live| depends_on(&key, &live)), [true, true, false, false]);
    }
}
