//! The kinds of document, and how they are written.

use derive_more::Display;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    ClusterConfiguration, InitConfiguration, Inventory, JoinConfiguration, ResetConfiguration,
    UpgradeConfiguration,
};
use crate::config::yaml;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display("{}", self.name())]
pub enum Kind {
    Init,
    Cluster,
    Join,
    Reset,
    Upgrade,
    Kubelet,
    KubeProxy,
    Inventory,
}

impl Kind {
    pub const ALL: [Self; 8] = [
        Self::Init,
        Self::Cluster,
        Self::Join,
        Self::Reset,
        Self::Upgrade,
        Self::Kubelet,
        Self::KubeProxy,
        Self::Inventory,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Init => "InitConfiguration",
            Self::Cluster => "ClusterConfiguration",
            Self::Join => "JoinConfiguration",
            Self::Reset => "ResetConfiguration",
            Self::Upgrade => "UpgradeConfiguration",
            Self::Kubelet => "KubeletConfiguration",
            Self::KubeProxy => "KubeProxyConfiguration",
            Self::Inventory => "Inventory",
        }
    }

    /// Whether the document belongs to another program, and is only passed on.
    pub fn is_component(self) -> bool {
        matches!(self, Self::Kubelet | Self::KubeProxy)
    }

    /// The version that is written.
    pub fn api_version(self) -> &'static str {
        match self {
            Self::Kubelet => "kubelet.config.k8s.io/v1beta1",
            Self::KubeProxy => "kubeproxy.config.k8s.io/v1alpha1",
            Self::Inventory => "kubestrap.io/v1",
            _ => "kubeadm.k8s.io/v1beta4",
        }
    }

    /// `fields` as a document of this kind.
    pub fn document(self, mut fields: Map<String, Value>) -> Value {
        fields.insert("apiVersion".to_owned(), self.api_version().into());
        fields.insert("kind".to_owned(), self.name().into());
        fields.into()
    }
}

/// One of kubeadm's documents, or our own.
pub trait Document: Serialize {
    const KIND: Kind;

    /// The document with its `apiVersion` and `kind`. Tokens and keys are in it.
    fn to_value(&self) -> serde_json::Result<Value> {
        let fields = serde_json::from_value(serde_json::to_value(self)?)?;
        Ok(Self::KIND.document(fields))
    }

    fn to_yaml(&self) -> serde_json::Result<String> {
        yaml::to_string(&self.to_value()?)
    }
}

impl Document for InitConfiguration {
    const KIND: Kind = Kind::Init;
}

impl Document for ClusterConfiguration {
    const KIND: Kind = Kind::Cluster;
}

impl Document for JoinConfiguration {
    const KIND: Kind = Kind::Join;
}

impl Document for ResetConfiguration {
    const KIND: Kind = Kind::Reset;
}

impl Document for UpgradeConfiguration {
    const KIND: Kind = Kind::Upgrade;
}

impl Document for Inventory {
    const KIND: Kind = Kind::Inventory;
}

/// A field of a stored document that this version does not know.
#[derive(Clone, Debug, PartialEq)]
pub struct UnknownField {
    /// The JSON pointer of the mapping that held it.
    pub parent: String,
    pub name: String,
    pub value: Value,
}

impl ClusterConfiguration {
    /// The text for the `kubeadm-config` ConfigMap: without our own fields, which kubeadm would erase, and
    /// with the unknown fields that were read from there.
    pub fn to_stored_yaml(&self) -> serde_json::Result<String> {
        let mut document =
            Self { addons: None, encrypt_secrets: None, snapshots: None, ..self.clone() }
                .to_value()?;
        for field in &self.unknown_fields {
            if let Some(Value::Object(parent)) = document.pointer_mut(&field.parent) {
                parent.insert(field.name.clone(), field.value.clone());
            }
        }
        yaml::to_string(&document)
    }
}

/// Everything `init` is configured by.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InitConfig {
    pub init: InitConfiguration,
    pub cluster: ClusterConfiguration,
    /// The KubeletConfiguration as given, `apiVersion` and `kind` included; empty if there was none.
    pub kubelet: Map<String, Value>,
    /// The KubeProxyConfiguration, likewise.
    pub kube_proxy: Option<Map<String, Value>>,
}

impl InitConfig {
    /// All the documents, for the node's record. They load back to the same value, except that a chart
    /// is only named: its values may hold passwords.
    pub fn to_yaml(&self) -> serde_json::Result<String> {
        let mut config = self.clone();
        for chart in
            config.cluster.addons.iter_mut().flatten().filter(|it| it.release_namespace().is_some())
        {
            *chart = chart.as_installed();
        }
        Ok(format!("{}---\n{}", config.init.to_yaml()?, config.cluster_documents()?))
    }

    /// The same without the InitConfiguration, which concerns one node.
    pub fn cluster_documents(&self) -> serde_json::Result<String> {
        let mut documents = vec![self.cluster.to_yaml()?];
        if !self.kubelet.is_empty() {
            documents.push(yaml::to_string(&Kind::Kubelet.document(self.kubelet.clone()))?);
        }
        if let Some(kube_proxy) = &self.kube_proxy {
            documents.push(yaml::to_string(&Kind::KubeProxy.document(kube_proxy.clone()))?);
        }
        Ok(documents.join("---\n"))
    }
}
