//! An addon that is a Helm chart.

use std::fmt;
use std::path::PathBuf;

use derive_more::Display;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{InvalidValue, invalid};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChartSettings {
    pub location: ChartLocation,
    pub version: Option<String>,
    pub namespace: String,
    pub values_files: Vec<PathBuf>,
    pub values: Option<Values>,
}

#[derive(Clone, Debug, PartialEq, Eq, Display)]
pub enum ChartLocation {
    /// A directory or an archive.
    #[display("{}", _0.display())]
    Local(PathBuf),
    /// `repository` is a URL, or a name from `helm repo add`.
    #[display("{repository}/{name}")]
    InRepository { repository: String, name: String },
    /// It starts with `oci://`.
    InRegistry(String),
    /// That of an archive.
    Url(String),
}

/// They may hold passwords, so they have no `Display`.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Values(pub Map<String, Value>);

impl fmt::Debug for Values {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Values(<hidden>)")
    }
}

impl ChartLocation {
    pub(super) fn parse(chart: String, repository: Option<String>) -> Result<Self, InvalidValue> {
        let address = repository.as_ref().unwrap_or(&chart);
        if url::Url::parse(address).is_ok_and(|url| !url.username().is_empty()) {
            return Err(invalid!(
                "a login in a chart's address would show in Helm's arguments; use `helm registry login`, or `helm repo add` and that name as `repository`"
            ));
        }
        let scheme = address.split_once("://").map(|(scheme, _)| scheme.to_owned());
        let repository = repository.map(|it| it.trim_end_matches('/').to_owned());
        Ok(match (scheme.as_deref(), repository) {
            (_, Some(_)) if chart.contains('/') => {
                return Err(invalid!("with `repository`, `chart` is only the chart's name"));
            }
            (Some("oci"), Some(repository)) => Self::InRegistry(format!("{repository}/{chart}")),
            (Some("oci"), None) => Self::InRegistry(chart),
            (Some("http" | "https") | None, Some(repository)) => {
                Self::InRepository { repository, name: chart }
            }
            (Some("http" | "https"), None) => Self::Url(chart),
            (None, None) => Self::Local(chart.into()),
            (Some(_), _) => {
                return Err(invalid!("a chart's address starts with https://, http:// or oci://"));
            }
        })
    }

    /// `chart` and `repository`.
    pub(super) fn into_fields(self) -> (String, Option<String>) {
        match self {
            Self::InRepository { repository, name } => (name, Some(repository)),
            other => (other.to_string(), None),
        }
    }
}
