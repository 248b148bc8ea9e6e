//! An addon that is a Helm chart: its values, where it comes from, and what it renders.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use super::images;
use super::manifests::Manifests;
use crate::config::release::Version;
use crate::config::yaml::{self, Limits};
use crate::config::{ChartLocation, ChartSettings};
use crate::io::helm::{ChartInput, Helm};
use crate::io::host::{Host, paths};
use crate::io::kube::ObjectId;
use crate::node::bundle::chart_file;
use crate::report::error::{Code, Failure, Report};
use crate::report::redaction::{Secrets, without_quoted_objects};

/// Deeper than any chart, so that a link to a parent ends.
const DEEPEST_DIRECTORY: usize = 20;

pub struct Chart {
    pub settings: ChartSettings,
    /// Of the chart and the values together.
    pub digest: String,
    name: String,
    host: Host,
    /// The text of each file of values, and last the inline ones.
    values: Vec<Vec<u8>>,
    /// Every text among the values.
    texts: Vec<String>,
    /// Where a bundle has put its charts.
    bundled: PathBuf,
    helm: OnceCell<Helm>,
    path: OnceCell<PathBuf>,
    rendered: OnceCell<Rendered>,
    rendered_for_cluster: OnceCell<Rendered>,
}

/// What a chart gives without a cluster. A `lookup` in it finds nothing, so the release may differ.
pub struct Rendered {
    pub version: String,
    /// Those under `crds/`, which Helm itself would never upgrade.
    pub definitions: Manifests,
    pub objects: Manifests,
    /// Those that helm waits for in an install or an upgrade.
    pub hooks: Vec<Value>,
    /// Those of its hooks too.
    pub images: Vec<String>,
}

impl Rendered {
    pub fn all(&self) -> impl Iterator<Item = &Value> {
        self.definitions.objects().chain(self.objects.objects())
    }
}

impl Chart {
    /// Reads the values, and a chart that is on this machine. It needs neither helm nor a network.
    pub fn load(
        host: &Host,
        name: &str,
        settings: &ChartSettings,
        bundled: Option<&Path>,
    ) -> Result<Self> {
        let mut documents = Vec::new();
        let mut values = Vec::new();
        for file in &settings.values_files {
            let parsed = yaml::documents(
                &file.display().to_string(),
                &host.require(file)?,
                Limits::CONFIGURATION,
            )?;
            ensure!(
                parsed.iter().all(Value::is_object),
                "{} is not a mapping of values",
                file.display()
            );
            documents.extend(parsed);
        }
        documents.extend(settings.values.iter().map(|it| Value::from(it.0.clone())));
        let (mut hash, mut texts) = (Sha256::new(), Vec::new());
        for document in &mut documents {
            document.sort_all_objects();
            host.events().learn_values(document);
            collect_texts(document, &mut texts);
            values.push(serde_json::to_vec(document)?);
        }
        hash.update(json!([settings.version, documents]).to_string());
        match &settings.location {
            ChartLocation::Local(path) => {
                require_chart(host, path)?;
                hash_files(host, path, Path::new(""), &mut hash)?;
            }
            remote => hash.update(remote.to_string()),
        }
        Ok(Self {
            settings: settings.clone(),
            digest: hex::encode(hash.finalize()),
            name: name.to_owned(),
            host: host.clone(),
            values,
            texts,
            bundled: bundled.unwrap_or(Path::new(paths::BUNDLED_CHARTS)).to_owned(),
            helm: OnceCell::new(),
            path: OnceCell::new(),
            rendered: OnceCell::new(),
            rendered_for_cluster: OnceCell::new(),
        })
    }

    pub async fn helm(&self) -> Result<&Helm> {
        let purpose = format!("for the chart of addon {}", self.name);
        self.helm.get_or_try_init(async || Helm::find(&self.host, &purpose)).await
    }

    /// What a bundle calls it. `None` for one that is on this machine.
    pub fn remote_name(&self) -> Option<String> {
        let ChartSettings { location, version, .. } = &self.settings;
        let name = format!("{location} {}", version.as_deref().unwrap_or_default());
        (!matches!(location, ChartLocation::Local(_))).then(|| name.trim_end().to_owned())
    }

    /// Pulls it, unless it is on this machine.
    pub async fn input(&self) -> Result<ChartInput<'_>> {
        let ChartSettings { location, version, .. } = &self.settings;
        let bundled = self.remote_name().map(|name| chart_file(&self.bundled, &name));
        let find = async || match (location, bundled) {
            (ChartLocation::Local(path), _) => Ok(path.clone()),
            (_, Some(path)) if self.host.exists(&path) => Ok(path),
            _ => {
                let pulled = self.helm().await?.pull(location, version.as_deref()).await;
                pulled.with_context(|| format!("addon {}: cannot get {location}", self.name))
            }
        };
        Ok(ChartInput { path: self.path.get_or_try_init(find).await?, values: &self.values })
    }

    /// Where there is no cluster to ask. `api_versions` are those that earlier addons define.
    pub async fn render(&self, kubernetes: &Version, api_versions: &[String]) -> Result<&Rendered> {
        self.render_once(&self.rendered, kubernetes, api_versions).await
    }

    /// The first call decides. `api_versions` are those that the cluster has beyond Kubernetes' own.
    pub async fn render_for_cluster(
        &self,
        kubernetes: &Version,
        api_versions: &[String],
    ) -> Result<&Rendered> {
        self.render_once(&self.rendered_for_cluster, kubernetes, api_versions).await
    }

    async fn render_once<'a>(
        &self,
        cell: &'a OnceCell<Rendered>,
        kubernetes: &Version,
        api_versions: &[String],
    ) -> Result<&'a Rendered> {
        let (helm, input) = (self.helm().await?, self.input().await?);
        let release = (self.name.as_str(), self.settings.namespace.as_str());
        let template = async |includes_crds| {
            let text =
                helm.template(release, &input, (kubernetes, api_versions), includes_crds).await?;
            let mut manifests =
                Manifests::parse("what the chart renders", &text).map_err(|it| anyhow!("{it}"))?;
            manifests.set_namespace(release.1);
            anyhow::Ok(manifests)
        };
        let render = async || {
            let (version, mut definitions, mut objects) =
                tokio::try_join!(self.version(helm, input.path), template(true), template(false))?;
            let key = |object: &Value| ObjectId::of(object).ok().map(|id| id.key());
            let templated: HashSet<_> = objects.objects().map(key).collect();
            definitions.retain(|it| !templated.contains(&key(it)) && !is_hook(it));
            let images = images::of(objects.objects());
            let hooks = objects.objects().filter(|it| runs_at_install(it)).cloned().collect();
            objects.retain(|it| !is_hook(it));
            anyhow::Ok(Rendered { version, definitions, objects, hooks, images })
        };
        let invalid = |error: anyhow::Error| match Report::from(&error).cause {
            Code::Interrupted => error,
            _ => {
                let message =
                    format!("addon {}: {}", self.name, self.without_values(&format!("{error:#}")));
                Failure::new(Code::InvalidConfiguration, message).into()
            }
        };
        cell.get_or_try_init(render).await.map_err(invalid)
    }

    /// For a text from helm, the API server or a log, any of which may quote a value. Images' names
    /// stay, since everyone who can list Pods sees those.
    pub fn without_values(&self, text: &str) -> String {
        let images = self
            .rendered_for_cluster
            .get()
            .or(self.rendered.get())
            .map_or(&[][..], |it| &it.images);
        let is_public = |value: &&String| {
            [&self.name, &self.settings.namespace].contains(value)
                || images.iter().any(|it| it.contains(*value))
        };
        let mut text = without_quoted_objects(text);
        Secrets::from_iter(
            self.texts.iter().filter(|it| !is_public(it)).flat_map(|it| spellings(it)),
        )
        .hide_in(&mut text);
        text
    }

    async fn version(&self, helm: &Helm, path: &Path) -> Result<String> {
        let metadata: Value = serde_yaml::from_slice(&helm.metadata(path).await?)?;
        let found = metadata["version"].as_str().context("the chart has no version")?;
        if let Some(wanted) = &self.settings.version
            && wanted.trim_start_matches('v') != found.trim_start_matches('v')
        {
            bail!("`version` is {wanted}, and {} has {found}", self.settings.location);
        }
        Ok(found.to_owned())
    }
}

/// The ways in which an error may quote a value.
fn spellings(value: &str) -> [String; 4] {
    let escaped = json!(value).to_string();
    // Unquoted, YAML takes the start of such a value for the name of an alias or a tag.
    let as_name = value
        .strip_prefix(['*', '&', '!'])
        .and_then(|it| it.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).next());
    [
        value.to_owned(),
        BASE64_STANDARD.encode(value),
        escaped[1..escaped.len() - 1].to_owned(),
        as_name.unwrap_or_default().to_owned(),
    ]
}

fn is_hook(object: &Value) -> bool {
    object["metadata"]["annotations"].get("helm.sh/hook").is_some()
}

fn runs_at_install(object: &Value) -> bool {
    let events = object["metadata"]["annotations"]["helm.sh/hook"].as_str().unwrap_or_default();
    (object["kind"] == "Job" || object["kind"] == "Pod")
        && (events.contains("-install") || events.contains("-upgrade"))
}

fn collect_texts(value: &Value, texts: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields.values().for_each(|it| collect_texts(it, texts)),
        Value::Array(items) => items.iter().for_each(|it| collect_texts(it, texts)),
        Value::String(text) => {
            texts.extend(text.lines().chain([text.as_str()]).map(|it| it.trim().to_owned()))
        }
        Value::Number(number) => texts.push(number.to_string()),
        Value::Bool(_) | Value::Null => {}
    }
}

fn require_chart(host: &Host, path: &Path) -> Result<()> {
    let needed = if host.is_directory(path) { path.join("Chart.yaml") } else { path.to_owned() };
    if !host.exists(&needed) {
        bail!(
            "{} does not exist; for a chart from a repository, give `repository` and `version`, and only its own name as `chart`",
            needed.display()
        );
    }
    Ok(())
}

/// By content and by place within the chart, so that a copy on another machine gives the same.
fn hash_files(host: &Host, path: &Path, within: &Path, hash: &mut Sha256) -> Result<()> {
    if !host.is_directory(path) {
        hash.update(format!("{}\0{}", within.display(), host.sha256(path)?));
        return Ok(());
    }
    ensure!(
        within.components().count() < DEEPEST_DIRECTORY,
        "{} is nested too deeply",
        path.display()
    );
    for entry in host.list(path)? {
        let name = entry.file_name().unwrap_or_default();
        if name != ".git" {
            hash_files(host, &entry, &within.join(name), hash)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_hidden_however_an_error_quotes_it() {
        for (value, error, secret) in [
            ("hunter2-secret", "data: aHVudGVyMi1zZWNyZXQ=", "aHVudGVy"),
            ("say \"friend\" twice", r#"Invalid value: "say \"friend\" twice""#, "friend"),
            ("*hunter2secret!x", "yaml: unknown anchor 'hunter2secret' referenced", "hunter2"),
        ] {
            let mut text = error.to_owned();
            Secrets::from_iter(spellings(value)).hide_in(&mut text);
            assert!(error.contains(secret) && !text.contains(secret), "{text}");
        }
    }
}
