//! Objects of any kind, custom resources included, which only the server can place.

use anyhow::{Context, Result};
use derive_more::Display;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResource, APIResourceList};
use kube::api::{ApiResource, GroupVersionKind, Patch, PatchParams};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Cluster;
use super::place::Place;
use super::rejection::Rejection;
use crate::io::wait::{PollResult, Wait};

pub const FIELD_MANAGER: &str = "kubestrap";
/// Those that end in `.k8s.io`, without that ending. CRDs may end so too.
const BUILT_IN_GROUPS: [&str; 16] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
];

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

    /// What stays the same from one version of its API to the next.
    pub fn key(&self) -> String {
        format!("{} {self}", self.group())
    }

    /// False for a custom resource.
    pub fn is_built_in(&self) -> bool {
        is_built_in(self.group())
    }

    fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    fn located(&self, served: &APIResource) -> Self {
        let namespace = self.namespace.clone().unwrap_or("default".to_owned());
        Self { namespace: served.namespaced.then_some(namespace), ..self.clone() }
    }

    fn place(&self, plural: &str) -> Place {
        let (group, version) = self.api_version.split_once('/').unwrap_or(("", &self.api_version));
        let kind = GroupVersionKind::gvk(group, version, &self.kind);
        let resource = ApiResource::from_gvk_with_plural(&kind, plural);
        Place::new(&resource, self.namespace.as_deref().unwrap_or(""), &self.name)
    }
}

/// What applying an object would give.
pub enum Preview {
    Gives(Value),
    /// Why the object is not valid.
    Invalid(String),
    /// It cannot be told yet, as when its namespace is still to be made or a webhook is down.
    Unknown(String),
}

impl Cluster {
    /// Applies the object server-side, once its kind is served. Returns it as it is stored.
    pub async fn apply(&self, object: &Value) -> Result<Value> {
        self.apply_as(FIELD_MANAGER, object).await
    }

    pub async fn apply_as(&self, manager: &str, object: &Value) -> Result<Value> {
        let id = ObjectId::of(object)?;
        if let Some(planned) = &self.planned {
            // The kind may belong to a CRD that this dry run has only shown.
            return planned.put(&self.events, "apply", &id.place(&id.kind), object.clone());
        }
        let what = format!("the API server to serve {} in {}", id.kind, id.api_version);
        let poll = async || {
            let place = self.place_of(&id).await?;
            Ok(place.map_or(PollResult::pending("it knows no such kind"), PollResult::Ready))
        };
        let place = Wait::new(&self.events, what, self.timeout)
            .next_step("check the object's kind and apiVersion, and that its CRD is installed")
            .until(poll)
            .await?;
        let applied = self.apply_at(&place, manager, object).await;
        applied.with_context(|| format!("cannot apply {}", place.label))
    }

    async fn apply_at(&self, place: &Place, manager: &str, object: &Value) -> Result<Value> {
        let params = PatchParams::apply(manager).force();
        let request = place.collection.patch(&place.name, &params, &Patch::Apply(object))?;
        // The read tells whether the write changes anything.
        let before = self.fetch(place).await?;
        self.call(request, before.as_ref()).await
    }

    /// Asks the server once, with a dry run.
    pub async fn preview(&self, manager: &str, object: &Value) -> Result<Preview> {
        let id = ObjectId::of(object)?;
        let Some(http) = &self.http else {
            return Ok(Preview::Unknown("there is no cluster yet".to_owned()));
        };
        let Some(place) = self.place_of(&id).await? else {
            return Ok(Preview::Invalid(format!(
                "the API server knows no {} in {}",
                id.kind, id.api_version
            )));
        };
        let params = PatchParams::apply(manager).force().dry_run();
        let request = place.collection.patch(&place.name, &params, &Patch::Apply(object))?;
        let answer = match http.call_api(request).await {
            Ok(answer) if answer.status < 300 => {
                return Ok(Preview::Gives(serde_json::from_slice(&answer.body)?));
            }
            Ok(answer) => answer,
            Err(error) => return Ok(Preview::Unknown(error.to_string())),
        };
        let message = Rejection::from(&answer).0.message;
        // An unknown field is answered with 500.
        let is_invalid =
            answer.status == 422 || message.contains("failed to create typed patch object");
        Ok(if is_invalid { Preview::Invalid(message) } else { Preview::Unknown(message) })
    }

    pub async fn get_any(&self, id: &ObjectId) -> Result<Option<Value>> {
        match self.place_of(id).await? {
            Some(place) => self.fetch(&place).await,
            None => Ok(None),
        }
    }

    /// Sends a merge patch, unless the object is gone.
    pub async fn merge_any(&self, id: &ObjectId, patch: &Value) -> Result<()> {
        let Some(place) = self.place_of(id).await? else { return Ok(()) };
        self.patch(&place, &mut |_| Ok(Some(patch.clone()))).await.map(drop)
    }

    /// Deletes the object that was read as `live`, and not one that has taken its name since.
    pub async fn delete_any(&self, live: &Value) -> Result<()> {
        let Some(place) = self.place_of(&ObjectId::of(live)?).await? else { return Ok(()) };
        self.delete_at(&place, live["metadata"]["uid"].as_str()).await.map(drop)
    }

    /// With the namespace that the server gives it. One of a kind that is not served stays as it is.
    pub async fn locate(&self, id: &ObjectId) -> Result<ObjectId> {
        Ok(self.served_kind(id).await?.map_or(id.clone(), |served| id.located(&served)))
    }

    /// Each served version and kind of the groups that are not Kubernetes' own, as Helm names them.
    pub async fn added_api_versions(&self) -> Result<Vec<String>> {
        let groups = self.read("/apis").await?.unwrap_or_default();
        let mut names = Vec::new();
        for group in APIGroupList::deserialize(groups).unwrap_or_default().groups {
            // An aggregated server that is down must not hold up the rest.
            let is_added = !is_built_in(&group.name) && !group.name.ends_with("metrics.k8s.io");
            for version in
                group.versions.into_iter().filter(|_| is_added).map(|it| it.group_version)
            {
                let kinds = self.discover(&version).await.unwrap_or_default();
                names.extend(kinds.iter().map(|served| format!("{version}/{}", served.kind)));
                names.push(version);
            }
        }
        Ok(names)
    }

    async fn place_of(&self, id: &ObjectId) -> Result<Option<Place>> {
        Ok(self.served_kind(id).await?.map(|served| id.located(&served).place(&served.name)))
    }

    /// A kind that was not found is asked for again, since its CRD may have come since.
    async fn served_kind(&self, id: &ObjectId) -> Result<Option<APIResource>> {
        let find = |kinds: &Vec<APIResource>| kinds.iter().find(|it| it.kind == id.kind).cloned();
        if let Some(served) = self.kinds.borrow().get(&id.api_version).and_then(find) {
            return Ok(Some(served));
        }
        Ok(find(&self.discover(&id.api_version).await?))
    }

    async fn discover(&self, api_version: &str) -> Result<Vec<APIResource>> {
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let list = self.read(&format!("/{root}/{api_version}")).await?.unwrap_or_default();
        let mut kinds = APIResourceList::deserialize(list).unwrap_or_default().resources;
        kinds.retain(|served| !served.name.contains('/'));
        self.kinds.borrow_mut().insert(api_version.to_owned(), kinds.clone());
        Ok(kinds)
    }
}

fn is_built_in(group: &str) -> bool {
    !group.contains('.')
        || group.strip_suffix(".k8s.io").is_some_and(|it| BUILT_IN_GROUPS.contains(&it))
}
