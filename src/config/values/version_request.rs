//! A Kubernetes version as a user asks for it.

use std::str::FromStr;

use derive_more::Display;

use super::{InvalidValue, invalid, stored_as_text};
use crate::config::release::Version;

#[derive(Clone, Debug, PartialEq, Eq, Display)]
pub enum VersionRequest {
    Exact(Version),
    /// Such as `stable-1.34`: only Kubernetes' release server knows what it stands for.
    Label(String),
}

impl FromStr for VersionRequest {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.strip_prefix("release/").unwrap_or(text);
        if let Ok(version) = text.parse() {
            return Ok(Self::Exact(version));
        }
        let is_series = |series: &str| {
            let is_number =
                |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
            series.splitn(2, '.').all(is_number)
        };
        let (channel, series) = text.split_once('-').unwrap_or((text, "1"));
        if matches!(channel, "stable" | "latest") && is_series(series) {
            return Ok(Self::Label(text.to_owned()));
        }
        let bare = text.strip_prefix('v').unwrap_or(text);
        let example = if is_series(bare) && bare.contains('.') { bare } else { "1.34" };
        Err(invalid!(
            "{text:?} is neither a full version such as v{example}.0 nor a label such as stable-{example}"
        ))
    }
}

impl VersionRequest {
    /// What a label stands for when it cannot be looked up: `usual` if that is of the label's minor,
    /// or else the newest release of that minor which we know.
    pub fn offline(&self, usual: Version) -> Option<Version> {
        let minor = match self {
            Self::Exact(version) => return Some(version.clone()),
            Self::Label(label) => {
                label.split_once('-').and_then(|(_, it)| Version::at_start_of(it))
            }
        };
        match minor.map(|first| first.minor()) {
            Some(minor) if minor != usual.minor() => minor.newest_known(),
            _ => Some(usual),
        }
    }
}

stored_as_text!(VersionRequest, to_string, {"type": "string", "format": "kubernetes-version"});
