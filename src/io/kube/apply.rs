//! Objects of any kind, custom resources included, which only the server can place.

use anyhow::{Context, Result};
use derive_more::Display;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList};
use kube::api::{ApiResource, GroupVersionKind, Patch, PatchParams};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Cluster;
use super::place::Place;
use crate::io::wait::{PollResult, Wait};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "camelCase")]
#[display("{}", self.place("").label)]
pub struct ObjectId {
    pub api_version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectId {
    pub fn of(object: &Value) -> Result<Self> {
        let text = |pointer: &str| {
            let text =
                object.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
            text.map(str::to_owned)
                .with_context(|| format!("the object has no {}", pointer[1..].replace('/', ".")))
        };
        Ok(Self {
            api_version: text("/apiVersion")?,
            kind: text("/kind")?,
            namespace: text("/metadata/namespace").ok(),
            name: text("/metadata/name")?,
        })
    }

    fn place(&self, plural: &str) -> Place {
        let (group, version) = self.api_version.split_once('/').unwrap_or(("", &self.api_version));
        let kind = GroupVersionKind::gvk(group, version, &self.kind);
        let resource = ApiResource::from_gvk_with_plural(&kind, plural);
        Place::new(&resource, self.namespace.as_deref().unwrap_or(""), &self.name)
    }
}

impl Cluster {
    /// Applies the object server-side, once its kind is served.
    pub async fn apply(&self, object: &Value) -> Result<ObjectId> {
        let mut id = ObjectId::of(object)?;
        if let Some(planned) = &self.planned {
            // The kind may belong to a CRD that this dry run has only shown.
            planned.put(&self.events, "apply", &id.place(&id.kind), object.clone())?;
            return Ok(id);
        }
        let what = format!("the API server to serve {} in {}", id.kind, id.api_version);
        let poll = async || {
            let served = self.served_kind(&id).await?;
            Ok(served.map_or(PollResult::pending("it knows no such kind"), PollResult::Ready))
        };
        let served = Wait::new(&self.events, what, self.timeout)
            .next_step("check the object's kind and apiVersion, and that its CRD is installed")
            .until(poll)
            .await?;
        id.namespace =
            served.namespaced.then(|| id.namespace.take().unwrap_or("default".to_owned()));
        let applied = self.apply_at(&id.place(&served.name), object).await;
        applied.with_context(|| format!("cannot apply {id}"))?;
        Ok(id)
    }

    async fn apply_at(&self, place: &Place, object: &Value) -> Result<Value> {
        let params = PatchParams::apply("kubestrap").force();
        let request = place.collection.patch(&place.name, &params, &Patch::Apply(object))?;
        // The read tells whether the write changes anything.
        let before = self.fetch(place).await?;
        self.call(request, before.as_ref()).await
    }

    pub async fn get_any(&self, id: &ObjectId) -> Result<Option<Value>> {
        match self.served_kind(id).await? {
            Some(served) => self.fetch(&id.place(&served.name)).await,
            None => Ok(None),
        }
    }

    /// Returns whether the object was there.
    pub async fn delete_any(&self, id: &ObjectId) -> Result<bool> {
        match self.served_kind(id).await? {
            Some(served) => self.delete_at(&id.place(&served.name)).await,
            None => Ok(false),
        }
    }

    async fn served_kind(&self, id: &ObjectId) -> Result<Option<APIResource>> {
        let root = if id.api_version.contains('/') { "apis" } else { "api" };
        let list = self.read(&format!("/{root}/{}", id.api_version)).await?.unwrap_or_default();
        let mut kinds =
            APIResourceList::deserialize(list).unwrap_or_default().resources.into_iter();
        Ok(kinds.find(|served| served.kind == id.kind && !served.name.contains('/')))
    }
}
