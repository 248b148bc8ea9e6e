//! What the values that are read from text have in common.

use derive_more::Display;

/// Why a piece of text is not the value it should be. Never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, Display)]
pub struct InvalidValue(pub(super) String);

impl std::error::Error for InvalidValue {}

macro_rules! invalid {
    ($($message:tt)*) => { $crate::config::text_value::InvalidValue(format!($($message)*)) };
}
pub(super) use invalid;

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
pub(super) use stored_as_text;
