//! Where the container runtime listens.

use std::path::Path;
use std::str::FromStr;

use derive_more::Display;

use super::{InvalidValue, invalid, stored_as_text};

/// A Unix socket, printed as `unix:///path`. The default is containerd's.
#[derive(Clone, Debug, PartialEq, Eq, Display)]
#[display("unix://{_0}")]
pub struct CriSocket(String);

impl CriSocket {
    pub fn path(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl Default for CriSocket {
    fn default() -> Self {
        Self("/var/run/containerd/containerd.sock".to_owned())
    }
}

impl FromStr for CriSocket {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let path = text.strip_prefix("unix://").unwrap_or(text);
        if !path.starts_with('/') || path.contains(char::is_whitespace) {
            return Err(invalid!(
                "{text:?} is not a socket such as unix:///run/containerd/containerd.sock"
            ));
        }
        Ok(Self(path.to_owned()))
    }
}

stored_as_text!(CriSocket, to_string, {"type": "string", "format": "cri-socket"});
