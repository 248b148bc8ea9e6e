//! Where one object lives in the API, and what messages call it.

use anyhow::{Context, Result};
use kube::Resource;
use kube::core::{ApiResource, DynamicObject, ObjectMeta, Request};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(super) struct Place {
    /// Builds the requests for objects of this kind in this namespace.
    pub collection: Request,
    pub name: String,
    pub label: String,
}

impl Place {
    /// `namespace` is empty for kinds that have none.
    pub fn new(resource: &ApiResource, namespace: &str, name: &str) -> Self {
        let namespace = Some(namespace).filter(|namespace| !namespace.is_empty());
        let label = match namespace {
            Some(namespace) => format!("{} {namespace}/{name}", resource.kind),
            None => format!("{} {name}", resource.kind),
        };
        let collection = Request::new(DynamicObject::url_path(resource, namespace));
        Self { collection, name: name.to_owned(), label }
    }

    pub fn named<K: Resource<DynamicType = ()>>(namespace: &str, name: &str) -> Self {
        Self::new(&ApiResource::erase::<K>(&()), namespace, name)
    }

    pub fn of<K: Resource<DynamicType = ()>>(object: &K) -> Self {
        let ObjectMeta { namespace, name, .. } = object.meta();
        Self::named::<K>(namespace.as_deref().unwrap_or(""), name.as_deref().unwrap_or(""))
    }

    /// Unescaped, as the key of a dry run's memory.
    pub fn path(&self) -> String {
        format!("{}/{}", self.collection.url_path, self.name)
    }

    pub fn decode<K: DeserializeOwned>(&self, object: Option<Value>) -> Result<Option<K>> {
        let object = object.map(serde_json::from_value).transpose();
        object.with_context(|| format!("cannot understand {}", self.label))
    }
}
