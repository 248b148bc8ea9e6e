//! What `bundle create` and `bundle list` return.

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use crate::io::host::Host;
use crate::node::bundle::Contents;
use crate::report::result::CommandResult;
use crate::report::table::table;

#[derive(Serialize, JsonSchema)]
pub struct BundleContents {
    file: String,
    bytes: u64,
    #[serde(flatten)]
    contents: Contents,
}

impl BundleContents {
    pub fn new(host: &Host, file: &Path, contents: Contents) -> Self {
        Self {
            file: file.display().to_string(),
            bytes: host.metadata(file).map_or(0, |it| it.len()),
            contents,
        }
    }
}

impl CommandResult for BundleContents {
    fn text(&self) -> Option<String> {
        let Contents { images, kubelets, charts, .. } = &self.contents;
        let row = |kind: &str, architectures: String, name: String| {
            [kind.to_owned(), architectures, name]
        };
        let images =
            images.iter().map(|it| row("image", it.architectures.join(","), it.name.to_string()));
        let kubelets = kubelets
            .iter()
            .map(|it| row("kubelet", it.architecture.clone(), it.version.to_string()));
        let charts = charts.iter().map(|it| row("chart", "-".to_owned(), it.name.clone()));
        let rows = table(["KIND", "FOR", "NAME"], images.chain(kubelets).chain(charts));
        Some(format!(
            "{rows}{} has {:.0} MB, and every digest in it is verified.",
            self.file,
            self.bytes as f64 / 1e6
        ))
    }
}
