//! A Helm release, read from the Secrets in which Helm 3 and 4 keep it. That takes no `helm`, which
//! a control-plane node need not have.

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::gzip;
use super::manifests::Manifests;
use crate::io::kube::{Cluster, ResourceExt};

/// As which Helm writes objects.
pub const HELM_MANAGER: &str = "helm";
const KEY: &str = "release";
pub const NAME_ANNOTATION: &str = "meta.helm.sh/release-name";
pub const NAMESPACE_ANNOTATION: &str = "meta.helm.sh/release-namespace";

pub struct Release {
    pub name: String,
    pub namespace: String,
    /// The oldest comes first. Empty if it is not installed.
    pub revisions: Vec<Revision>,
}

pub struct Revision {
    pub number: u32,
    /// Such as `deployed`, `failed` or `pending-upgrade`.
    pub status: String,
    secret: Secret,
}

impl Release {
    pub async fn read(cluster: &Cluster, name: &str, namespace: &str) -> Result<Self> {
        let selector = format!("owner=helm,name={name}");
        let secrets = cluster.list::<Secret>(namespace, &[("labelSelector", &selector)]).await?;
        let revision = |secret: Secret| {
            let (number, status) = (
                secret.labels().get("version")?.parse().ok()?,
                secret.labels().get("status")?.clone(),
            );
            Some(Revision { number, status, secret })
        };
        let mut revisions: Vec<_> = secrets.into_iter().filter_map(revision).collect();
        revisions.sort_by_key(|it| it.number);
        Ok(Self { name: name.to_owned(), namespace: namespace.to_owned(), revisions })
    }

    pub fn latest(&self) -> Option<&Revision> {
        self.revisions.last()
    }

    pub fn revision(&self, number: u32) -> Option<&Revision> {
        self.revisions.iter().find(|it| it.number == number)
    }

    /// The latest revision's objects, with the marks that Helm adds as it applies them.
    pub fn objects(&self) -> Result<Vec<Value>> {
        let manifests = self.latest().map(Revision::manifests).transpose()?.unwrap_or_default();
        let marked = |object: &Value| {
            let mut object = object.clone();
            json_patch::merge(&mut object, &self.marks());
            object
        };
        Ok(manifests.objects().map(marked).collect())
    }

    pub fn has_marked(&self, live: &Value) -> bool {
        release_of(live) == Some((&self.name, &self.namespace))
    }

    /// The merge patch by which Helm knows an object as this release's.
    pub fn marks(&self) -> Value {
        json!({"metadata": {
            "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {NAME_ANNOTATION: self.name, NAMESPACE_ANNOTATION: self.namespace},
        }})
    }
}

/// The name and namespace of the release that Helm has marked the object for.
pub fn release_of(live: &Value) -> Option<(&str, &str)> {
    let annotations = &live["metadata"]["annotations"];
    annotations[NAME_ANNOTATION].as_str().zip(annotations[NAMESPACE_ANNOTATION].as_str())
}

impl Revision {
    pub fn is_deployed(&self) -> bool {
        self.status == "deployed"
    }

    /// helm is at work on it, or was killed. It then refuses every upgrade, for good.
    pub fn is_unfinished(&self) -> bool {
        self.status.starts_with("pending-") || self.status == "uninstalling"
    }

    pub fn chart_version(&self) -> Result<String> {
        Ok(self.content()?["chart"]["metadata"]["version"].as_str().unwrap_or_default().to_owned())
    }

    pub fn manifests(&self) -> Result<Manifests> {
        let content = self.content()?;
        let text = content["manifest"].as_str().unwrap_or_default();
        let mut manifests =
            Manifests::parse(&self.label(), text.as_bytes()).map_err(|it| anyhow!("{it}"))?;
        manifests.set_namespace(&self.secret.namespace().unwrap_or_default());
        Ok(manifests)
    }

    /// Has Helm take these objects for part of this revision.
    pub async fn add_objects(&self, cluster: &Cluster, objects: &[&Value]) -> Result<()> {
        let mut content = self.content()?;
        let mut text = content["manifest"].as_str().unwrap_or_default().to_owned();
        for object in objects {
            text += &format!("\n---\n{}", crate::config::yaml::to_string(object)?);
        }
        content["manifest"] = text.into();
        let packed = ByteString(BASE64_STANDARD.encode(gzip::pack(&content)?).into_bytes());
        let store = |secret: &mut Secret| {
            secret.data.get_or_insert_default().insert(KEY.to_owned(), packed.clone());
            Ok(())
        };
        cluster
            .modify(&self.secret.namespace().unwrap_or_default(), &self.secret.name_any(), store)
            .await
            .map(drop)
    }

    /// Helm forgets it. Its objects stay.
    pub async fn forget(&self, cluster: &Cluster) -> Result<()> {
        let namespace = self.secret.namespace().unwrap_or_default();
        cluster.delete::<Secret>(&namespace, &self.secret.name_any()).await.map(drop)
    }

    fn content(&self) -> Result<Value> {
        let stored =
            self.secret.data.as_ref().and_then(|data| data.get(KEY)).map_or(&[][..], |it| &it.0);
        let content =
            BASE64_STANDARD.decode(stored).map_err(Into::into).and_then(|it| gzip::unpack(&it));
        content.with_context(|| format!("cannot understand {}", self.label()))
    }

    fn label(&self) -> String {
        format!("Secret {}/{}", self.secret.namespace().unwrap_or_default(), self.secret.name_any())
    }
}
