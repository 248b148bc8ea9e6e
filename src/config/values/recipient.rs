//! Whom a snapshot is encrypted to.

#![expect(deprecated, reason = "classic keys are what `age-keygen` makes by default")]

use std::str::FromStr;

use derive_more::Display;

use super::{InvalidValue, invalid, stored_as_text};

/// A public key of age, such as `age-keygen` prints.
#[derive(Clone, Debug, PartialEq, Eq, Display)]
pub struct Recipient(String);

impl Recipient {
    pub fn key(&self) -> Result<Box<dyn age::Recipient>, InvalidValue> {
        if let Ok(classic) = self.0.parse::<age::x25519::Recipient>() {
            return Ok(Box::new(classic));
        }
        // The text is not repeated, since it may be the private key.
        let post_quantum = self.0.parse::<age::pq::Recipient>().map_err(|_| {
            if self.0.starts_with("age-secret-key-") {
                invalid!("this is the private key; give the public one, from `age-keygen -y FILE`")
            } else if self.0.starts_with("age1") {
                invalid!("this key is mistyped or cut short, or is a plugin's; copy it again")
            } else {
                invalid!("expected the public key that `age-keygen` prints, which starts with age1")
            }
        })?;
        Ok(Box::new(post_quantum))
    }

    /// age encrypts no file to both kinds of key.
    pub fn require_one_kind(all: &[Self]) -> Result<(), InvalidValue> {
        let is_post_quantum = |it: &Self| it.0.starts_with("age1pq1");
        if all.iter().any(is_post_quantum) && !all.iter().all(is_post_quantum) {
            return Err(invalid!("the keys have to be all classic or all post-quantum"));
        }
        Ok(())
    }
}

impl FromStr for Recipient {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let recipient = Self(text.to_ascii_lowercase());
        recipient.key().map(|_| recipient)
    }
}

stored_as_text!(Recipient, to_string, {"type": "string", "format": "age-recipient"});
