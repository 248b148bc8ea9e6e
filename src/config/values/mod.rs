//! The small values that configuration fields and flags hold.

mod addon;
mod choices;
mod cri_socket;
mod duration;
mod endpoint;
mod extra_args;
mod secrets;
mod subnets;
mod version_request;

use std::fmt;

pub use addon::Addon;
pub use choices::{KeyAlgorithm, PullPolicy};
pub use cri_socket::CriSocket;
pub use duration::Duration;
pub use endpoint::{Endpoint, Host as EndpointHost, is_dns_name};
pub use extra_args::{Arg, ExtraArgs};
pub use secrets::{CaPin, CertificateKey, EXAMPLE_TOKEN, Token};
pub use subnets::Subnets;
pub use version_request::VersionRequest;

/// Why a piece of text is not the value it should be. Never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InvalidValue(String);

impl fmt::Display for InvalidValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for InvalidValue {}

macro_rules! invalid {
    ($($message:tt)*) => { $crate::config::values::InvalidValue(format!($($message)*)) };
}
use invalid;

/// Stores a type as the text that `FromStr` reads and the method `$print` writes. The loader
/// finds the parser again by the schema's `format`.
macro_rules! stored_as_text {
    ($type:ident, $print:ident, $schema:tt) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(&self.$print())
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}
use stored_as_text;

#[cfg(test)]
mod tests;
