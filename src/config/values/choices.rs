//! Values picked from a fixed list.

use std::fmt;
use std::str::FromStr;

use super::{InvalidValue, invalid, stored_as_text};

macro_rules! choice {
    ($(#[$doc:meta])* $type:ident { $($(#[$mark:meta])* $variant:ident = $text:literal),* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub enum $type { $($(#[$mark])* $variant),* }

        impl FromStr for $type {
            type Err = InvalidValue;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                match text {
                    $($text => Ok(Self::$variant),)*
                    _ => Err(invalid!("{text:?} is not one of {}", [$($text),*].join(", "))),
                }
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $text),* })
            }
        }

        stored_as_text!($type, to_string, {"type": "string", "enum": [$($text),*]});
    };
}

choice! {
    /// The kind of every key that is generated.
    KeyAlgorithm {
        #[default]
        Rsa2048 = "RSA-2048",
        Rsa3072 = "RSA-3072",
        Rsa4096 = "RSA-4096",
        EcdsaP256 = "ECDSA-P256",
        EcdsaP384 = "ECDSA-P384"
    }
}

choice! {
    /// When images are pulled ahead of their use.
    PullPolicy {
        Always = "Always",
        #[default]
        IfNotPresent = "IfNotPresent",
        Never = "Never"
    }
}
