//! The starting points that `config print` shows.

use super::Kind;
use crate::release::Version;

/// The text of `config print <kind>-defaults`. `Kind::Init` gives Init and ClusterConfiguration.
pub fn defaults(_kind: Kind, _version: &Version) -> serde_json::Result<String> {
    todo!()
}
