//! The API server's keys for data at rest. Without the right ones, Secrets cannot be read.

mod announced;
mod decision;
pub mod document;
mod file;
mod guard;
mod keys;
pub mod retired;
mod secrets;

pub use announced::{announce_first_keys, announce_keys, ask_peers};
pub use file::{create_first_key, document_of, keys_of};
pub use guard::{require_own_keys, require_readable_data};
pub use keys::{Keys, describe};
pub use secrets::StoredSecrets;
