//! How live objects differ from an addon's. The API server says what applying each would give, so
//! defaults, other spellings and fields that others have added are no difference.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use crate::io::kube::{Cluster, ObjectId, Preview};
use crate::report::difference::{self, Difference};
use crate::report::redaction::Redaction;
use crate::report::text::some_of;

const AT_ONCE: usize = 16;
const MOST_FIELDS: usize = 10;
const LONGEST_LINE: usize = 200;

pub struct Comparison {
    pub id: ObjectId,
    pub outcome: Outcome,
}

pub enum Outcome {
    Missing,
    /// Empty if it is the same. Secrets in it are hidden.
    Differs(Vec<Difference>),
    /// Why the server would refuse it.
    Invalid(String),
    Unknown,
}

/// In the order of `objects`, each as if `manager` applied it.
pub async fn compare<'a>(
    cluster: &Cluster,
    manager: &str,
    objects: impl IntoIterator<Item = &'a Value>,
) -> Result<Vec<Comparison>> {
    let compare = async |object: &Value| {
        let id = cluster.locate(&ObjectId::of(object)?).await?;
        let outcome =
            match tokio::try_join!(cluster.get_any(&id), cluster.preview(manager, object))? {
                (_, Preview::Invalid(why)) => Outcome::Invalid(why),
                (None, _) if deletes_itself(object) => Outcome::Differs(Vec::new()),
                (None, _) => Outcome::Missing,
                (Some(live), Preview::Gives(next)) => Outcome::Differs(between_live(live, next)),
                (Some(_), Preview::Unknown(why)) => {
                    cluster.events().detail(format!("cannot compare {id}: {why}"));
                    Outcome::Unknown
                }
            };
        anyhow::Ok(Comparison { id, outcome })
    };
    futures::stream::iter(objects).map(compare).buffered(AT_ONCE).try_collect().await
}

impl Comparison {
    pub fn is_drift(&self) -> bool {
        matches!(&self.outcome, Outcome::Missing)
            || matches!(&self.outcome, Outcome::Differs(it) if !it.is_empty())
    }

    /// A line for each field, from its live value to the wanted one.
    pub fn fields_with_values(&self) -> Vec<String> {
        let Outcome::Differs(differences) = &self.outcome else { return Vec::new() };
        let line = |it: &Difference| {
            console::truncate_str(&it.to_string(), LONGEST_LINE, "...").into_owned()
        };
        let mut lines: Vec<_> = differences.iter().take(MOST_FIELDS).map(line).collect();
        let rest = differences.len() - lines.len();
        lines.extend((rest > 0).then(|| format!("and {rest} more fields")));
        lines
    }

    /// Only their paths, for an object that has a chart's values in it.
    pub fn fields(&self) -> Option<String> {
        let Outcome::Differs(differences) = &self.outcome else { return None };
        some_of(differences.iter().map(|it| it.path.as_str()))
    }
}

pub fn deletes_itself(object: &Value) -> bool {
    object["kind"] == "Job" && !object["spec"]["ttlSecondsAfterFinished"].is_null()
}

/// Between two forms of one object, field by field.
pub fn between(mut before: Value, mut after: Value) -> Vec<Difference> {
    let mut differences = difference::between("", &before, &after);
    let is_secret = before["kind"] == "Secret";
    // Paths come from the objects themselves, and values from copies without credentials.
    let mut redaction = Redaction::default();
    redaction.apply(&mut before);
    redaction.apply(&mut after);
    let mut shown = difference::between("", &before, &after);
    for difference in &mut differences {
        let withheld =
            |value: &Value| if value.is_null() { Value::Null } else { "<withheld>".into() };
        *difference =
            match shown.iter().position(|it| it.path == difference.path).filter(|_| !is_secret) {
                Some(index) => shown.swap_remove(index),
                None => Difference {
                    path: difference.path.clone(),
                    before: withheld(&difference.before),
                    after: withheld(&difference.after),
                },
            };
    }
    differences
}

fn between_live(mut live: Value, mut next: Value) -> Vec<Difference> {
    let mut managers = live["metadata"]["managedFields"].as_array().into_iter().flatten();
    let is_autoscaled = managers
        .any(|it| it["manager"] == "kube-controller-manager" && it["subresource"] == "scale");
    let is_aggregated = !live["aggregationRule"].is_null();
    let bookkeeping = json!({
        "status": null,
        "metadata": {
            "managedFields": null, "generation": null, "resourceVersion": null,
            "annotations": {"deprecated.daemonset.template.generation": null, "deployment.kubernetes.io/revision": null, "kubectl.kubernetes.io/last-applied-configuration": null},
        },
    });
    json_patch::merge(&mut live, &bookkeeping);
    json_patch::merge(&mut next, &bookkeeping);
    // Controllers fill these in, whatever the manifest says.
    let is_a_controllers = |path: &str| {
        path.ends_with("caBundle")
            || is_autoscaled && path == "spec.replicas"
            || is_aggregated && path == "rules"
    };
    between(live, next).into_iter().filter(|it| !is_a_controllers(&it.path)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(live: Value, next: Value) -> Vec<String> {
        between_live(live, next).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn what_the_server_and_controllers_keep_up_is_no_difference() {
        let scaler = json!([{"manager": "kube-controller-manager", "subresource": "scale"}]);
        let next = json!({"metadata": {"generation": 2}, "spec": {"replicas": 1}});
        let live = |managers: &Value| json!({"metadata": {"managedFields": managers}, "spec": {"replicas": 3, "caBundle": "x"}, "status": {"a": 1}});
        assert_eq!(lines(live(&scaler), next.clone()), [""; 0]);
        assert_eq!(lines(live(&json!([])), next), ["spec.replicas: 3 -> 1"]);
    }

    #[test]
    fn a_changed_credential_is_named_and_not_shown() {
        let secret = |text: &str| json!({"kind": "Secret", "data": {"login": text}});
        assert_eq!(
            lines(secret("hunter1"), secret("hunter2")),
            [r#"data.login: "<withheld>" -> "<withheld>""#]
        );
        let pod = |text: &str| json!({"containers": [{"name": "a", "env": [{"name": "DB_PASSWORD", "value": text}]}]});
        let shown = lines(pod("hunter1"), pod("hunter2")).concat();
        assert!(
            shown.contains("containers.a.env.DB_PASSWORD") && !shown.contains("hunter"),
            "{shown}"
        );
    }
}
