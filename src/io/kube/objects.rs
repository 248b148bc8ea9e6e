//! Reading and changing objects of the kinds that Kubernetes has built in.

use anyhow::{Context, Result, bail};
use kube::Resource;
use kube::api::{
    DeleteParams, GetParams, ListParams, ObjectList, Patch, PatchParams, PostParams, Preconditions,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Cluster;
use super::place::Place;
use super::rejection::unless_status;
use crate::io::wait::{PollResult, Wait};

/// Small pages keep memory flat on large clusters.
const PAGE_SIZE: u32 = 50;

pub trait Object: Resource<DynamicType = ()> + Serialize + DeserializeOwned {}
impl<K: Resource<DynamicType = ()> + Serialize + DeserializeOwned> Object for K {}

impl Cluster {
    /// `namespace` is empty for kinds that have none.
    pub async fn get<K: Object>(&self, namespace: &str, name: &str) -> Result<Option<K>> {
        let place = Place::named::<K>(namespace, name);
        place.decode(self.fetch(&place).await?)
    }

    /// `query` holds selectors, such as `("labelSelector", "tier=control-plane")`.
    pub async fn list<K: Object>(&self, namespace: &str, query: &[(&str, &str)]) -> Result<Vec<K>> {
        self.list_as(namespace, query, |object| object).await
    }

    /// Like [`Cluster::list`], but holds on only to what `summarise` makes of each object.
    pub async fn list_as<K: Object, T>(
        &self,
        namespace: &str,
        query: &[(&str, &str)],
        summarise: impl Fn(K) -> T,
    ) -> Result<Vec<T>> {
        let place = Place::named::<K>(namespace, "");
        let mut params = ListParams::default().limit(PAGE_SIZE);
        for (name, selector) in query {
            params = match *name {
                "labelSelector" => params.labels(selector),
                "fieldSelector" => params.fields(selector),
                _ => bail!("{name} is not a selector"),
            };
        }
        let mut objects = Vec::new();
        loop {
            let page = self.find(place.collection.list(&params)?).await;
            let page = page.with_context(|| format!("cannot list {}", K::plural(&())))?;
            let Some(page) = place.decode::<ObjectList<Value>>(page)? else { return Ok(objects) };
            for item in page.items {
                objects.extend(place.decode(Some(item))?.map(&summarise));
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(objects);
            }
        }
    }

    /// The object as the server stored it, or `None` if its name is taken.
    pub async fn create<K: Object>(&self, object: &K) -> Result<Option<K>> {
        let place = Place::of(object);
        place.decode(self.post(&place, serde_json::to_value(object)?).await?)
    }

    /// Creates the object, or replaces a live one that lacks any of its fields.
    /// Returns whether anything changed.
    pub async fn ensure<K: Object>(&self, object: &K) -> Result<bool> {
        self.ensure_at(&Place::of(object), &serde_json::to_value(object)?).await
    }

    /// Sends only what `change` alters, starting over if someone else wrote in between.
    /// `None` if there is no such object.
    pub async fn modify<K: Object>(
        &self,
        namespace: &str,
        name: &str,
        mut change: impl FnMut(&mut K) -> Result<()>,
    ) -> Result<Option<K>> {
        let place = Place::named::<K>(namespace, name);
        let mut difference = |live: &Value| {
            // Both sides pass through our types, so fields that those lack are left alone.
            let mut object: K = serde_json::from_value(live.clone())?;
            let before = serde_json::to_value(&object)?;
            change(&mut object)?;
            Ok(merge_patch_between(&before, &serde_json::to_value(&object)?))
        };
        place.decode(self.patch(&place, &mut difference).await?)
    }

    /// Has the server store the object again as it is, which it does if its key is an old one.
    pub async fn touch<K: Object>(&self, namespace: &str, name: &str) -> Result<()> {
        let place = Place::named::<K>(namespace, name);
        let request =
            place.collection.patch(name, &PatchParams::default(), &Patch::Merge(Map::new()))?;
        self.send_change(request, format!("rewrite {}", place.label)).await
    }

    /// Fails if the object has changed since it was read.
    pub async fn replace_subresource<K: Object>(
        &self,
        object: &K,
        subresource: &str,
    ) -> Result<()> {
        let (place, body) = (Place::of(object), serde_json::to_vec(object)?);
        let request = place.collection.replace_subresource(
            subresource,
            &place.name,
            &PostParams::default(),
            body,
        )?;
        self.send_change(request, format!("set the {subresource} of {}", place.label)).await
    }

    /// An object that is gone needs none.
    async fn send_change(&self, request: super::http::Request, action: String) -> Result<()> {
        if self.is_dry_run() {
            self.events.step(format!("would {action}"));
            return Ok(());
        }
        unless_status(404, self.call(request, None).await)
            .map(drop)
            .with_context(|| format!("cannot {action}"))
    }

    /// Lets a dry run go on as if someone else, such as the kubelet, had created the object.
    pub fn assume<K: Object>(&self, object: K) -> Result<K> {
        if let Some(planned) = &self.planned {
            planned.remember(&Place::of(&object), serde_json::to_value(&object)?);
        }
        Ok(object)
    }

    /// Returns whether the object was there.
    pub async fn delete<K: Object>(&self, namespace: &str, name: &str) -> Result<bool> {
        self.delete_at(&Place::named::<K>(namespace, name), None).await
    }

    pub(super) async fn fetch(&self, place: &Place) -> Result<Option<Value>> {
        if let Some(object) = self.planned.as_ref().and_then(|planned| planned.get(&place.path())) {
            return Ok(object);
        }
        let context = || format!("cannot read {}", place.label);
        let request = place.collection.get(&place.name, &GetParams::default());
        self.find(request.with_context(context)?).await.with_context(context)
    }

    async fn post(&self, place: &Place, object: Value) -> Result<Option<Value>> {
        if let Some(planned) = &self.planned {
            return match self.fetch(place).await? {
                Some(_) => Ok(None),
                None => planned.put(&self.events, "create", place, object).map(Some),
            };
        }
        let request =
            place.collection.create(&PostParams::default(), serde_json::to_vec(&object)?)?;
        let created = self.call(request, None).await;
        unless_status(409, created).with_context(|| format!("cannot create {}", place.label))
    }

    async fn ensure_at(&self, place: &Place, wanted: &Value) -> Result<bool> {
        self.despite_conflicts(place, async || {
            let Some(live) = self.fetch(place).await? else {
                return Ok(self.post(place, wanted.clone()).await?.map(|_| true));
            };
            if holds_all_of(&live, wanted) {
                return Ok(Some(false));
            }
            let mut object = wanted.clone();
            if let Some(planned) = &self.planned {
                return planned.put(&self.events, "replace", place, object).map(|_| Some(true));
            }
            object["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
            let body = serde_json::to_vec(&object)?;
            let request = place.collection.replace(&place.name, &PostParams::default(), body)?;
            let replaced = unless_status(409, self.call(request, Some(&live)).await)
                .with_context(|| format!("cannot replace {}", place.label))?;
            Ok(replaced.map(|_| true))
        })
        .await
    }

    pub(super) async fn patch(
        &self,
        place: &Place,
        difference: &mut dyn FnMut(&Value) -> Result<Option<Value>>,
    ) -> Result<Option<Value>> {
        self.despite_conflicts(place, async || {
            let Some(mut live) = self.fetch(place).await? else { return Ok(Some(None)) };
            let Some(mut patch) = difference(&live)? else { return Ok(Some(Some(live))) };
            if let Some(planned) = &self.planned {
                json_patch::merge(&mut live, &patch);
                return Ok(Some(Some(planned.put(&self.events, "change", place, live)?)));
            }
            patch["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
            let patch = Patch::Merge(patch);
            let request = place.collection.patch(&place.name, &PatchParams::default(), &patch)?;
            let patched = unless_status(409, self.call(request, Some(&live)).await)
                .with_context(|| format!("cannot change {}", place.label))?;
            Ok(patched.map(Some))
        })
        .await
    }

    pub(super) async fn delete_at(&self, place: &Place, uid: Option<&str>) -> Result<bool> {
        if let Some(planned) = &self.planned {
            let exists = self.fetch(place).await?.is_some();
            if exists {
                planned.remove(&self.events, place);
            }
            return Ok(exists);
        }
        let context = || format!("cannot delete {}", place.label);
        let preconditions =
            uid.map(|uid| Preconditions { uid: Some(uid.to_owned()), resource_version: None });
        let params = DeleteParams { preconditions, ..DeleteParams::background() };
        let request = place.collection.delete(&place.name, &params);
        let deleted = unless_status(404, self.call(request.with_context(context)?, None).await);
        Ok(deleted.with_context(context)?.is_some())
    }

    /// Repeats `attempt` while it gives `None`, which stands for a lost race.
    async fn despite_conflicts<T>(
        &self,
        place: &Place,
        mut attempt: impl AsyncFnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        let poll = async || {
            let outcome = attempt().await?;
            Ok(outcome.map_or(PollResult::pending("others keep changing it"), PollResult::Ready))
        };
        let what = format!("the API server to accept the change to {}", place.label);
        // Longer than one call, whose own error says more than this wait's would.
        Wait::new(&self.events, what, self.timeout * 3).until(poll).await
    }
}

/// Whether `live` has every field of `wanted`. The server adds defaults and drops empty values.
fn holds_all_of(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Object(fields)) => {
            fields.iter().all(|(name, field)| holds_all_of(&live[name], field))
        }
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len()
                && live.iter().zip(wanted).all(|(live, wanted)| holds_all_of(live, wanted))
        }
        (Value::Null, Value::Array(wanted)) => wanted.is_empty(),
        _ => live == wanted,
    }
}

/// The RFC 7386 patch that turns `before` into `after`, or `None` if they are the same.
fn merge_patch_between(before: &Value, after: &Value) -> Option<Value> {
    let (Value::Object(before), Value::Object(after)) = (before, after) else {
        return (before != after).then(|| after.clone());
    };
    let removed = before.keys().filter(|name| !after.contains_key(*name));
    let mut patch: Map<_, _> = removed.map(|name| (name.clone(), Value::Null)).collect();
    for (name, field) in after {
        let change = merge_patch_between(before.get(name).unwrap_or(&Value::Null), field);
        patch.extend(change.map(|change| (name.clone(), change)));
    }
    (!patch.is_empty()).then(|| patch.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn server_defaults_are_no_difference_but_a_longer_list_is() {
        let wanted = json!({"spec": {"ports": [{"port": 53}], "resources": {}}});
        assert!(holds_all_of(
            &json!({"spec": {"ports": [{"port": 53, "protocol": "TCP"}]}}),
            &wanted
        ));
        assert!(!holds_all_of(&json!({"spec": {"ports": [{"port": 53}, {"port": 54}]}}), &wanted));
    }

    #[test]
    fn a_merge_patch_holds_only_the_difference() {
        let before = json!({"data": {"same": "1", "gone": "2", "changed": "3"}});
        let after = json!({"data": {"same": "1", "changed": "4", "new": "5"}});
        let expected = json!({"data": {"gone": null, "changed": "4", "new": "5"}});
        assert_eq!(merge_patch_between(&before, &after), Some(expected));
        assert_eq!(merge_patch_between(&before, &before), None);
    }
}
