//! A custom addon as the configuration file gives it, read before anything changes.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::chart::Chart;
use super::images;
use super::manifests::{self, Manifests};
use crate::config::release::Version;
use crate::config::{Addon, AddonSource, CustomAddon};
use crate::io::host::Host;
use crate::report::error::{Code, Failure};

pub const USUAL_TIMEOUT: Duration = Duration::from_secs(5 * 60);

pub struct Source {
    pub addon: CustomAddon,
    pub content: Content,
}

pub enum Content {
    Manifests(Manifests),
    Chart(Box<Chart>),
}

impl Source {
    /// Those of `addons` that name manifests or a chart. `bundled_charts` is for a bundle that is not imported.
    pub fn load_all<'a>(
        host: &Host,
        addons: impl IntoIterator<Item = &'a Addon>,
        bundled_charts: Option<&Path>,
    ) -> Result<Vec<Self>> {
        let mut sources = Vec::new();
        for addon in addons {
            let Addon::Custom(addon) = addon else { continue };
            let name = &addon.name;
            let invalid = |error| {
                Failure::new(Code::InvalidConfiguration, format!("addon {name}: {error:#}"))
            };
            let content = match &addon.source {
                AddonSource::Installed { .. } => continue,
                AddonSource::Manifests(paths) => {
                    Content::Manifests(manifests::load(host, name, paths)?)
                }
                AddonSource::Chart(settings) => Content::Chart(
                    Chart::load(host, name, settings, bundled_charts).map_err(invalid)?.into(),
                ),
            };
            sources.push(Self { addon: (**addon).clone(), content });
        }
        Ok(sources)
    }

    pub fn name(&self) -> &str {
        &self.addon.name
    }

    pub fn timeout(&self) -> Duration {
        self.addon.timeout.map_or(USUAL_TIMEOUT, Into::into)
    }

    pub fn chart(&self) -> Option<&Chart> {
        let Content::Chart(chart) = &self.content else { return None };
        Some(chart)
    }

    /// Tells whether this is what was installed.
    pub fn digest(&self) -> String {
        match &self.content {
            Content::Manifests(manifests) => manifests.digest(),
            Content::Chart(chart) => chart.digest.clone(),
        }
    }

    /// `api_versions` are those that a chart may count on. Its own are added, for the addons after it.
    pub async fn objects(
        &self,
        kubernetes: &Version,
        api_versions: &mut Vec<String>,
    ) -> Result<Vec<&Value>> {
        let objects: Vec<_> = match &self.content {
            Content::Manifests(manifests) => manifests.objects().collect(),
            Content::Chart(chart) => chart.render(kubernetes, api_versions).await?.all().collect(),
        };
        api_versions.extend(objects.iter().flat_map(|it| defined_by(it)));
        Ok(objects)
    }

    /// The images of all of them, each once. It renders every chart, and so finds what is wrong with one.
    pub async fn images(sources: &[Self], kubernetes: &Version) -> Result<Vec<String>> {
        let (mut api_versions, mut all) = (Vec::new(), Vec::new());
        for source in sources {
            let mut own =
                images::of(source.objects(kubernetes, &mut api_versions).await?.into_iter());
            if let Some(chart) = source.chart() {
                own.clone_from(&chart.render(kubernetes, &api_versions).await?.images);
            }
            for image in own.into_iter().chain(source.addon.images.iter().map(ToString::to_string))
            {
                if !all.contains(&image) {
                    all.push(image);
                }
            }
        }
        Ok(all)
    }
}

/// The API versions of a CRD, as Helm names them.
pub fn defined_by(object: &Value) -> Vec<String> {
    let spec = &object["spec"];
    let (Some(group), Some(kind)) = (spec["group"].as_str(), spec["names"]["kind"].as_str()) else {
        return Vec::new();
    };
    let versions =
        spec["versions"].as_array().into_iter().flatten().filter_map(|it| it["name"].as_str());
    versions.flat_map(|it| [format!("{group}/{it}"), format!("{group}/{it}/{kind}")]).collect()
}
