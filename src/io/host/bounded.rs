//! Reads a whole file without letting a wrong path, such as a disk image's, fill the memory.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use crate::config::yaml::Limits;

/// Well above addon manifests, which are the largest files that are read whole.
const MOST_BYTES: usize = 2 * Limits::MANIFESTS.bytes;

pub fn read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MOST_BYTES {
        let message = format!("it is larger than the limit of {MOST_BYTES} bytes for any file");
        return Err(io::Error::new(ErrorKind::FileTooLarge, message));
    }
    Ok(bytes)
}
