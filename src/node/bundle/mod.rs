//! A bundle: one file with all that a cluster needs from the internet.
//!
//! It is a tar in the OCI image layout. Kubelets and charts are blobs too, so every entry is named by
//! its digest, and none is ever unpacked under a name that the file gives.

mod contents;
mod read;
#[cfg(test)]
mod tests;
mod write;

use std::path::{Path, PathBuf};

pub use contents::{
    BundledChart, BundledImage, BundledKubelet, Contents, Digest, ImageUse, Manifest,
};
pub use read::Bundle;
pub use write::Writer;

/// Where the chart of this name is kept in `directory`.
pub fn chart_file(directory: &Path, name: &str) -> PathBuf {
    directory.join(format!("{}.tgz", Digest::of(name.as_bytes()).hex()))
}
