//! Reading and changing objects of the kinds that Kubernetes has built in.

use anyhow::{Context, Result};
use http::Method;
use k8s_openapi::Metadata;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::form_urlencoded;

use super::requests::unless_status;
use super::{Cluster, json};
use crate::io::wait::{PollResult, Wait};

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

pub trait Object: Metadata<Ty = ObjectMeta> + Serialize + DeserializeOwned {}
impl<K: Metadata<Ty = ObjectMeta> + Serialize + DeserializeOwned> Object for K {}

/// Where one object lives in the API, and what messages call it.
pub(super) struct Place {
    collection: String,
    pub path: String,
    pub label: String,
}

impl Place {
    pub fn new(api_version: &str, kind: &str, plural: &str, namespace: &str, name: &str) -> Self {
        let mut collection = api_root(api_version);
        let mut label = format!("{kind} ");
        if !namespace.is_empty() {
            collection += &format!("/namespaces/{}", escape(namespace));
            label += &format!("{namespace}/");
        }
        collection += &format!("/{plural}");
        Self { path: format!("{collection}/{}", escape(name)), collection, label: label + name }
    }

    fn named<K: Object>(namespace: &str, name: &str) -> Self {
        Self::new(K::API_VERSION, K::KIND, K::URL_PATH_SEGMENT, namespace, name)
    }

    fn of<K: Object>(object: &K) -> Self {
        let ObjectMeta { namespace, name, .. } = object.metadata();
        Self::named::<K>(namespace.as_deref().unwrap_or(""), name.as_deref().unwrap_or(""))
    }

    fn decode<K: Object>(&self, object: Option<Value>) -> Result<Option<K>> {
        let object = object.map(serde_json::from_value).transpose();
        object.with_context(|| format!("cannot understand {}", self.label))
    }
}

pub(super) fn api_root(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

fn escape(segment: &str) -> String {
    form_urlencoded::byte_serialize(segment.as_bytes()).collect::<String>().replace('+', "%20")
}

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
        let (mut objects, mut page_token) = (Vec::new(), String::new());
        loop {
            // Small pages keep memory flat on large clusters.
            let paging = [("limit", "50"), ("continue", page_token.as_str())];
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(query)
                .extend_pairs(paging)
                .finish();
            let page = self.read(&format!("{}?{query}", place.collection)).await;
            let mut page = page
                .with_context(|| format!("cannot list {}", K::URL_PATH_SEGMENT))?
                .unwrap_or_default();
            for item in page["items"].as_array_mut().into_iter().flatten() {
                objects.extend(place.decode(Some(item.take()))?.map(&summarise));
            }
            match page["metadata"]["continue"].as_str() {
                Some(token) if !token.is_empty() => page_token = token.to_owned(),
                _ => return Ok(objects),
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
            Ok(json::merge_patch_between(&before, &serde_json::to_value(&object)?))
        };
        place.decode(self.patch(&place, &mut difference).await?)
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
        self.delete_at(&Place::named::<K>(namespace, name)).await
    }

    pub(super) async fn fetch(&self, place: &Place) -> Result<Option<Value>> {
        self.read(&place.path).await.with_context(|| format!("cannot read {}", place.label))
    }

    async fn post(&self, place: &Place, object: Value) -> Result<Option<Value>> {
        if let Some(planned) = &self.planned {
            return match self.fetch(place).await? {
                Some(_) => Ok(None),
                None => planned.put(&self.events, "create", place, object).map(Some),
            };
        }
        let created = self.call(Method::POST, &place.collection, Some((JSON, &object))).await;
        unless_status(409, created).with_context(|| format!("cannot create {}", place.label))
    }

    async fn ensure_at(&self, place: &Place, wanted: &Value) -> Result<bool> {
        self.despite_conflicts(place, async || {
            let Some(live) = self.fetch(place).await? else {
                return Ok(self.post(place, wanted.clone()).await?.map(|_| true));
            };
            if json::holds_all_of(&live, wanted) {
                return Ok(Some(false));
            }
            let mut object = wanted.clone();
            if let Some(planned) = &self.planned {
                return planned.put(&self.events, "replace", place, object).map(|_| Some(true));
            }
            object["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
            let replaced = self.call(Method::PUT, &place.path, Some((JSON, &object))).await;
            let replaced = unless_status(409, replaced)
                .with_context(|| format!("cannot replace {}", place.label))?;
            Ok(replaced.map(|_| true))
        })
        .await
    }

    async fn patch(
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
            patch["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].take();
            let patched = self.call(Method::PATCH, &place.path, Some((MERGE_PATCH, &patch))).await;
            let patched = unless_status(409, patched)
                .with_context(|| format!("cannot change {}", place.label))?;
            Ok(patched.map(Some))
        })
        .await
    }

    pub(super) async fn delete_at(&self, place: &Place) -> Result<bool> {
        if let Some(planned) = &self.planned {
            let exists = self.fetch(place).await?.is_some();
            if exists {
                planned.remove(&self.events, place);
            }
            return Ok(exists);
        }
        let path = format!("{}?propagationPolicy=Background", place.path);
        let deleted = unless_status(404, self.call(Method::DELETE, &path, None).await);
        Ok(deleted.with_context(|| format!("cannot delete {}", place.label))?.is_some())
    }

    /// Repeats `attempt` while it gives `None`, which stands for a lost race.
    async fn despite_conflicts<T>(
        &self,
        place: &Place,
        mut attempt: impl AsyncFnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        // Longer than one call, whose own error says more than this wait's would.
        let wait =
            Wait::new(&self.events, format!("a chance to write {}", place.label), self.timeout * 3);
        wait.until(async || {
            Ok(attempt()
                .await?
                .map_or(PollResult::pending("others keep changing it"), PollResult::Ready))
        })
        .await
    }
}
