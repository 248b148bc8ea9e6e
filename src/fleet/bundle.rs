//! `apply --bundle`: what the bundle has, and sending a host its part.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use tempfile::TempDir;

use super::file::ClusterFile;
use super::remote::{Remote, script};
use crate::cluster::addons::Source;
use crate::config::InventoryHost;
use crate::io::host::Host;
use crate::io::input::Producer;
use crate::io::ssh::Input;
use crate::node::bundle::{Bundle, Contents, chart_file};
use crate::report::error::{Code, Failure};

/// The arguments are the command that takes the file.
const RECEIVE: &str = r#"set -e; umask 077; mkdir -p /var/cache/kubestrap
part=$(mktemp /var/cache/kubestrap/bundle.XXXXXX); trap 'rm -f "$part"' EXIT
cat >"$part"; "$@" "$part""#;

pub struct OpenBundle {
    bundle: Arc<Bundle>,
    /// Its charts, for helm.
    pub charts: TempDir,
}

impl OpenBundle {
    /// Fails if it is damaged, or lacks a chart of the file. The plan tells which images it needs.
    pub fn open(host: &Host, path: &Path, file: &ClusterFile) -> Result<Self> {
        host.events().step(format!("verifying {}", path.display()));
        let bundle = Bundle::open(host, path)?;
        let charts = TempDir::with_prefix("kubestrap-charts-")?;
        for source in Source::load_all(host, file.addons(), None)? {
            let Some(name) = source.chart().and_then(|it| it.remote_name()) else { continue };
            let Some(chart) = bundle.contents.charts.iter().find(|it| it.name == name) else {
                let message =
                    format!("the bundle lacks the chart {name} of addon {}", source.name());
                bail!(Failure::new(Code::Preflight, message).next_step(super::plan::MAKE_BUNDLE));
            };
            bundle
                .copy(&chart.blob, &mut host.create_scratch(&chart_file(charts.path(), &name))?)?;
        }
        Ok(Self { bundle: Arc::new(bundle), charts })
    }

    pub fn contents(&self) -> &Contents {
        &self.bundle.contents
    }

    /// The host gets a bundle of its own, and verifies that as any other.
    pub async fn send(
        &self,
        remote: &Remote,
        host: &InventoryHost,
        import: &[String],
        part: Contents,
    ) -> Result<()> {
        let _permit = remote.uploads.acquire().await?;
        remote.progress(host, "receiving its part of the bundle");
        let bundle = self.bundle.clone();
        let (pipe, producer) =
            Producer::start(move |out: &mut dyn Write| bundle.write_part(&part, out))?;
        let words = script(RECEIVE, &import.iter().map(String::as_str).collect::<Vec<_>>());
        remote.json_from(host, words, Input::File(pipe), Some(host)).await?;
        producer.finish().await
    }
}
