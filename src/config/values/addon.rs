//! An entry of ClusterConfiguration's `addons`.

use std::borrow::Cow;
use std::path::PathBuf;
use std::str::FromStr;

use derive_more::Display;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{InvalidValue, invalid};
use crate::config::nearest;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(try_from = "Written", into = "Written")]
#[display("{}", self.name())]
pub enum Addon {
    CoreDns,
    KubeProxy,
    /// It runs on the control-plane nodes, and has no objects in the cluster.
    VirtualIp,
    /// Files or directories of Kubernetes objects, applied in order.
    Manifests {
        name: String,
        paths: Vec<PathBuf>,
    },
}

impl Addon {
    /// Each built-in addon, and the field of ClusterConfiguration with which kubeadm leaves it out.
    pub const WITH_SWITCH: &[(Self, &str)] =
        &[(Self::CoreDns, "dns.disabled"), (Self::KubeProxy, "proxy.disabled")];
    pub const BUILT_IN: [&str; 3] = ["coredns", "kube-proxy", "virtual-ip"];

    /// False for a built-in addon, and for an entry that only keeps what is installed.
    pub fn names_files(&self) -> bool {
        matches!(self, Self::Manifests { paths, .. } if !paths.is_empty())
    }

    pub fn name(&self) -> &str {
        match self {
            Self::CoreDns => "coredns",
            Self::KubeProxy => "kube-proxy",
            Self::VirtualIp => "virtual-ip",
            Self::Manifests { name, .. } => name,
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
                "unknown addon {name:?}: `coredns`, `kube-proxy` and `virtual-ip` are built in, and any other needs `name` and `manifests`"
            )),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Written {
    Name(String),
    Entry {
        name: String,
        #[serde(default)]
        manifests: Option<Vec<PathBuf>>,
    },
}

impl TryFrom<Written> for Addon {
    type Error = InvalidValue;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        // Its objects would clash with those of the user's own.
        let has_objects = |name: &str| Self::WITH_SWITCH.iter().any(|(it, _)| it.name() == name);
        match written {
            Written::Name(name) => name.parse(),
            Written::Entry { name, manifests: None } => name.parse(),
            Written::Entry { name, manifests: Some(paths) }
                if paths.is_empty() && has_objects(&name) =>
            {
                name.parse()
            }
            Written::Entry { name, .. } if has_objects(&name) => Err(invalid!(
                "`{name}` is built in and takes no `manifests`; give your own addon another name"
            )),
            Written::Entry { name, manifests: Some(paths) } => Ok(Self::Manifests { name, paths }),
        }
    }
}

impl From<Addon> for Written {
    fn from(addon: Addon) -> Self {
        match addon {
            Addon::Manifests { name, paths } => Self::Entry { name, manifests: Some(paths) },
            built_in => Self::Name(built_in.to_string()),
        }
    }
}

impl JsonSchema for Addon {
    fn schema_name() -> Cow<'static, str> {
        "Addon".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["object", "string"],
            "format": "addon",
            "pattern": format!("^({})$", Self::BUILT_IN.join("|")),
            "examples": Self::BUILT_IN,
            "required": ["name"],
            "properties": {
                "name": {"type": "string", "description": "What the addon is called in messages and in the stored list."},
                "manifests": {
                    "type": "array",
                    "items": {"type": "string"},
                    "description": "Files or directories to apply, in order, relative to the configuration file. For `reconfigure`, `[]` keeps what is installed."
                }
            }
        })
    }
}
