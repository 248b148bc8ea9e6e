//! An entry of ClusterConfiguration's `addons`.

use std::borrow::Cow;
use std::path::PathBuf;
use std::str::FromStr;

use derive_more::Display;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::chart::{ChartLocation, ChartSettings, Values};
use super::{Duration, ImageName, InvalidValue, invalid};
use crate::config::nearest;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(try_from = "Written", into = "Written")]
#[display("{}", self.name())]
pub enum Addon {
    CoreDns,
    KubeProxy,
    /// It runs on the control-plane nodes, and has no objects in the cluster.
    VirtualIp,
    Custom(Box<CustomAddon>),
}

/// An addon that is not built in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CustomAddon {
    pub name: String,
    pub source: AddonSource,
    /// Those that it needs without naming them in a Pod, as an operator does.
    pub images: Vec<ImageName>,
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AddonSource {
    /// Whatever the cluster has under this name stays as it is.
    Installed {
        release_namespace: Option<String>,
    },
    /// Files or directories of Kubernetes objects, applied in order.
    Manifests(Vec<PathBuf>),
    Chart(ChartSettings),
}

impl Addon {
    /// Each built-in addon, and the field of ClusterConfiguration with which kubeadm leaves it out.
    pub const WITH_SWITCH: &[(Self, &str)] =
        &[(Self::CoreDns, "dns.disabled"), (Self::KubeProxy, "proxy.disabled")];
    pub const BUILT_IN: [&str; 3] = ["coredns", "kube-proxy", "virtual-ip"];

    pub fn custom(name: &str, source: AddonSource) -> Self {
        let name = name.to_owned();
        Self::Custom(Box::new(CustomAddon { name, source, images: Vec::new(), timeout: None }))
    }

    /// `None` for a built-in addon.
    pub fn source(&self) -> Option<&AddonSource> {
        let Self::Custom(custom) = self else { return None };
        Some(&custom.source)
    }

    /// False for a built-in addon, and for an entry that only keeps what is installed.
    pub fn has_content(&self) -> bool {
        matches!(self.source(), Some(AddonSource::Manifests(_) | AddonSource::Chart(_)))
    }

    /// `None` unless it is a chart.
    pub fn release_namespace(&self) -> Option<&str> {
        match self.source()? {
            AddonSource::Installed { release_namespace } => release_namespace.as_deref(),
            AddonSource::Chart(chart) => Some(&chart.namespace),
            AddonSource::Manifests(_) => None,
        }
    }

    /// The entry that keeps it as it is installed. It has neither paths nor values.
    pub fn as_installed(&self) -> Self {
        let Self::Custom(custom) = self else { return self.clone() };
        let release_namespace = self.release_namespace().map(String::from);
        Self::custom(&custom.name, AddonSource::Installed { release_namespace })
    }

    pub fn paths_mut(&mut self) -> Vec<&mut PathBuf> {
        let Self::Custom(custom) = self else { return Vec::new() };
        match &mut custom.source {
            AddonSource::Installed { .. } => Vec::new(),
            AddonSource::Manifests(paths) => paths.iter_mut().collect(),
            AddonSource::Chart(ChartSettings { location, values_files, .. }) => match location {
                ChartLocation::Local(path) => values_files.iter_mut().chain([path]).collect(),
                _ => values_files.iter_mut().collect(),
            },
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::CoreDns => "coredns",
            Self::KubeProxy => "kube-proxy",
            Self::VirtualIp => "virtual-ip",
            Self::Custom(custom) => &custom.name,
        }
    }
}

/// Reads the name of a built-in addon.
impl FromStr for Addon {
    type Err = InvalidValue;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match (name, nearest(name, Self::BUILT_IN)) {
            ("coredns", _) => Ok(Self::CoreDns),
            ("kube-proxy", _) => Ok(Self::KubeProxy),
            ("virtual-ip", _) => Ok(Self::VirtualIp),
            (_, Some(meant)) => Err(invalid!("unknown addon {name:?}; did you mean `{meant}`?")),
            (_, None) => Err(invalid!(
                "unknown addon {name:?}: `coredns`, `kube-proxy` and `virtual-ip` are built in, and any other needs `name` and `manifests` or `chart`"
            )),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Written {
    Name(String),
    Entry(Box<Entry>),
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    manifests: Option<Vec<PathBuf>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    chart: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    repository: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    values_files: Vec<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<Values>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    images: Vec<ImageName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout: Option<Duration>,
}

impl Entry {
    fn source(&mut self) -> Result<AddonSource, InvalidValue> {
        let source = match (self.chart.take(), self.manifests.take()) {
            (Some(_), Some(_)) => return Err(invalid!("give only one of `manifests` and `chart`")),
            (Some(chart), None) => AddonSource::Chart(ChartSettings {
                location: ChartLocation::parse(chart, self.repository.take())?,
                version: self.version.take(),
                namespace: self.namespace.take().unwrap_or("default".to_owned()),
                values_files: std::mem::take(&mut self.values_files),
                values: self.values.take(),
            }),
            (None, Some(paths)) if !paths.is_empty() => AddonSource::Manifests(paths),
            (None, Some(_)) => AddonSource::Installed { release_namespace: None },
            (None, None) => AddonSource::Installed { release_namespace: self.namespace.take() },
        };
        let left_over = [
            ("repository", self.repository.is_some()),
            ("version", self.version.is_some()),
            ("values", self.values.is_some()),
            ("valuesFiles", !self.values_files.is_empty()),
            ("namespace", self.namespace.is_some()),
        ];
        if let Some((field, _)) = left_over.iter().find(|(_, is_given)| *is_given) {
            return Err(invalid!("`{field}` is only for an addon with `chart`"));
        }
        let has_options = self.timeout.is_some() || !self.images.is_empty();
        if has_options && matches!(source, AddonSource::Installed { .. }) {
            return Err(invalid!(
                "`images` and `timeout` are only for an addon with `manifests` or `chart`"
            ));
        }
        Ok(source)
    }
}

impl TryFrom<Written> for Addon {
    type Error = InvalidValue;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        let mut entry = match written {
            Written::Name(name) => return name.parse(),
            Written::Entry(entry) => *entry,
        };
        let name = std::mem::take(&mut entry.name);
        // Its objects would clash with those of the user's own.
        let has_objects = Self::WITH_SWITCH.iter().any(|(it, _)| it.name() == name);
        if has_objects {
            entry.manifests.take_if(|paths| paths.is_empty());
        }
        if entry == Entry::default() {
            return name.parse();
        }
        if has_objects || entry.manifests.is_none() && Self::BUILT_IN.contains(&name.as_str()) {
            return Err(invalid!(
                "`{name}` is built in and takes no `manifests`, `chart` or other field; give your own addon another name"
            ));
        }
        let source = entry.source()?;
        let Entry { images, timeout, .. } = entry;
        Ok(Self::Custom(Box::new(CustomAddon { name, source, images, timeout })))
    }
}

impl From<Addon> for Written {
    fn from(addon: Addon) -> Self {
        let Addon::Custom(custom) = addon else { return Self::Name(addon.to_string()) };
        let CustomAddon { name, source, images, timeout } = *custom;
        let mut entry = Entry { name, images, timeout, ..Entry::default() };
        match source {
            AddonSource::Installed { release_namespace: None } => {
                entry.manifests = Some(Vec::new())
            }
            AddonSource::Installed { release_namespace } => entry.namespace = release_namespace,
            AddonSource::Manifests(paths) => entry.manifests = Some(paths),
            AddonSource::Chart(chart) => {
                let (name, repository) = chart.location.into_fields();
                (entry.chart, entry.repository, entry.version) =
                    (Some(name), repository, chart.version);
                (entry.values_files, entry.values) = (chart.values_files, chart.values);
                entry.namespace = Some(chart.namespace);
            }
        }
        Self::Entry(Box::new(entry))
    }
}

impl JsonSchema for Addon {
    fn schema_name() -> Cow<'static, str> {
        "Addon".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["object", "string"],
            "format": "addon",
            "pattern": format!("^({})$", Self::BUILT_IN.join("|")),
            "examples": Self::BUILT_IN,
            "required": ["name"],
            "properties": {
                "name": {"type": "string", "description": "What the addon is called in messages and in the stored list. It is also the name of a chart's release."},
                "manifests": {
                    "type": "array",
                    "items": {"type": "string"},
                    "description": "Files or directories to apply, in order, relative to the configuration file. For `reconfigure`, `[]` keeps what is installed."
                },
                "chart": {"type": "string", "description": "A Helm chart: a directory or archive relative to the configuration file, a name in `repository`, or an `oci://` or `https://` address."},
                "repository": {"type": "string", "description": "The URL of the chart's repository, or the name that `helm repo add` has given it."},
                "version": {"type": "string", "description": "The chart's exact version. Required with `repository` and `oci://`."},
                "namespace": {"type": "string", "description": "The release's namespace, which is created if need be. By default, `default`. With `name` alone, it keeps the installed release."},
                "valuesFiles": {"type": "array", "items": {"type": "string"}, "description": "Files of values for the chart, relative to the configuration file. Later ones win."},
                "values": {"type": "object", "description": "Values for the chart. They win over `valuesFiles`."},
                "images": {"type": "array", "items": ImageName::json_schema(generator), "description": "Images that the addon needs and none of its Pods names, for `config images` and bundles."},
                "timeout": {"type": "string", "format": "go-duration", "description": "How long the addon may make no progress towards being ready. By default, 5m."}
            }
        })
    }
}
