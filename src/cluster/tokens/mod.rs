//! Bootstrap tokens: the Secrets that hold them, what they allow, and the command that uses one.

mod access;
mod controller_accounts;
mod join_command;
mod secret;
mod store;
#[cfg(test)]
mod tests;

use anyhow::Result;

pub use access::{
    allow_cluster_admins, allow_joins, allow_kubelet_client, await_admin_rights, join_permissions,
    kubelet_client_binding,
};
pub use controller_accounts::create_controller_accounts;
pub use join_command::JoinCommand;
pub use secret::{StoredToken, secret_name};
pub use store::{create, delete, ensure, id_of, list};

use crate::config::Token;
use crate::io::random;

const ALPHABET: &[u8; 36] = b"0123456789abcdefghijklmnopqrstuvwxyz";

pub fn generate() -> Result<Token> {
    Ok(format!("{}.{}", random_text(6)?, random_text(16)?).parse()?)
}

fn random_text(length: usize) -> Result<String> {
    let mut text = String::new();
    while text.len() < length {
        let bytes = random::bytes::<32>()?;
        text.extend(bytes.into_iter().filter_map(character).take(length - text.len()));
    }
    Ok(text)
}

/// Bytes past the last whole run of the alphabet are dropped: they would favour its start.
fn character(byte: u8) -> Option<char> {
    let (byte, size) = (usize::from(byte), ALPHABET.len());
    (byte < 256 / size * size).then(|| ALPHABET[byte % size].into())
}
