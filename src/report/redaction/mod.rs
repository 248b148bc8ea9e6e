//! Keeps credentials out of what is shown: by their place in a document, and by their look in text.

mod document;
mod file;
mod rules;
#[cfg(test)]
mod tests;
mod text;

pub use document::Redaction;
pub use file::{for_dry_run, is_redacted};
pub use rules::is_secret_field;
pub use text::{Secrets, without_quoted_objects};

/// Every placeholder starts so.
const HIDDEN: &str = "(hidden";
