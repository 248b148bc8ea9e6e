//! Addons made of the operator's own files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::config::yaml::{self, Limits};
use crate::config::{Problem, Problems};
use crate::io::host::Host;
use crate::io::kube::{Cluster, ObjectId};
use crate::io::wait::{PollResult, Wait};
use crate::report::error::{Code, Failure};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// One addon's objects, in the order they are applied.
#[derive(Default)]
pub struct Manifests {
    entries: Vec<Entry>,
}

struct Entry {
    /// Its file and line.
    source: String,
    stage: Stage,
    object: Value,
}

/// Each stage may rely on those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Namespace,
    Definition,
    Other,
}

impl Manifests {
    /// `origin` names the text in messages.
    pub fn parse(origin: &str, text: &[u8]) -> Result<Self, Problems> {
        let mut reader = Reader::default();
        reader.parse(Path::new(origin), text);
        reader.finish()
    }

    pub fn retain(&mut self, mut is_kept: impl FnMut(&Value) -> bool) {
        self.entries.retain(|entry| is_kept(&entry.object));
    }

    /// For the objects that name none. The server ignores it for a kind that has no namespaces.
    pub fn set_namespace(&mut self, namespace: &str) {
        for Entry { object, .. } in &mut self.entries {
            if object["metadata"]["namespace"].as_str().is_none_or(str::is_empty) {
                object["metadata"]["namespace"] = namespace.into();
            }
        }
    }

    /// Each object, after its file and line.
    pub fn with_sources(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.entries.iter().map(|entry| (entry.source.as_str(), &entry.object))
    }

    /// Tells whether these are the objects that were applied.
    pub fn digest(&self) -> String {
        let mut hash = Sha256::new();
        self.objects().for_each(|object| hash.update(object.to_string()));
        hex::encode(hash.finalize())
    }

    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.entries.iter().map(|entry| &entry.object)
    }
}

/// Reads and checks every file, reporting all problems together.
pub fn load(host: &Host, name: &str, paths: &[PathBuf]) -> Result<Manifests> {
    let mut reader = Reader::default();
    for path in paths {
        let found_before = (reader.entries.len(), reader.problems.len());
        for file in files_at(host, path, paths)? {
            reader.read(host, &file);
        }
        if found_before == (reader.entries.len(), reader.problems.len()) {
            reader.refuse(path, None, "it holds no Kubernetes object".to_owned());
        }
    }
    let invalid =
        |problems| Failure::new(Code::InvalidConfiguration, format!("addon {name}: {problems}"));
    Ok(reader.finish().map_err(invalid)?)
}

/// Applies the objects for which `is_due` holds, and returns each as it is stored.
pub async fn apply(
    cluster: &Cluster,
    manifests: &Manifests,
    is_due: impl Fn(&Value) -> bool,
) -> Result<Vec<Value>> {
    let mut applied = Vec::new();
    for stage in manifests.entries.chunk_by(|a, b| a.stage == b.stage) {
        let mut definitions = Vec::new();
        for entry in stage.iter().filter(|it| is_due(&it.object)) {
            let stored =
                cluster.apply(&entry.object).await.with_context(|| entry.source.clone())?;
            let id = ObjectId::of(&stored)?;
            cluster.events().detail(format!("applied {id}"));
            definitions.extend((entry.stage == Stage::Definition).then_some(id));
            applied.push(stored);
        }
        for definition in &definitions {
            let what = format!("{definition} to be established");
            let poll = async || establishment(definition, cluster.get_any(definition).await?);
            Wait::new(cluster.events(), what, cluster.timeout()).until_in_effect(poll).await?;
        }
    }
    Ok(applied)
}

pub(super) fn establishment(id: &ObjectId, live: Option<Value>) -> Result<PollResult<()>> {
    let live = live.unwrap_or_default();
    let condition = |kind: &str, status: &str| {
        let mut conditions = live["status"]["conditions"].as_array()?.iter();
        conditions.find(|condition| condition["type"] == kind && condition["status"] == status)
    };
    if let Some(conflict) = condition("NamesAccepted", "False") {
        bail!("{id} clashes with another definition: {}", conflict["message"]);
    }
    Ok(PollResult::ready_if(condition("Established", "True").is_some(), "not yet"))
}

/// The file itself, or a directory's manifests in name order.
fn files_at(host: &Host, path: &Path, listed: &[PathBuf]) -> Result<Vec<PathBuf>> {
    if !host.is_directory(path) {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = host.list(path)?;
    for directory in files.iter().filter(|it| host.is_directory(it) && !listed.contains(it)) {
        let is_hidden =
            directory.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
        if !is_hidden && has_manifests(host, directory)? {
            let message =
                format!("{} has manifests, which would not be applied", directory.display());
            bail!(Failure::new(Code::InvalidConfiguration, message).next_step(
                "list it under `manifests` too, or list single files in place of its parent"
            ));
        }
    }
    files.retain(|file| is_manifest(host, file));
    Ok(files)
}

fn is_manifest(host: &Host, file: &Path) -> bool {
    !host.is_directory(file)
        && file.extension().is_some_and(|found| EXTENSIONS.iter().any(|known| found == *known))
}

fn has_manifests(host: &Host, directory: &Path) -> Result<bool> {
    Ok(host.list(directory)?.iter().any(|it| is_manifest(host, it) || host.is_directory(it)))
}

#[derive(Default)]
struct Reader {
    entries: Vec<Entry>,
    problems: Vec<Problem>,
}

impl Reader {
    fn finish(mut self) -> Result<Manifests, Problems> {
        if !self.problems.is_empty() {
            return Err(Problems(self.problems));
        }
        self.entries.sort_by_key(|entry| entry.stage);
        Ok(Manifests { entries: self.entries })
    }

    fn read(&mut self, host: &Host, file: &Path) {
        match host.require(file) {
            Ok(bytes) => self.parse(file, &bytes),
            Err(error) => self.refuse(file, None, error.root_cause().to_string()),
        }
    }

    fn parse(&mut self, file: &Path, bytes: &[u8]) {
        match yaml::documents_with_lines(&file.display().to_string(), bytes, Limits::MANIFESTS) {
            Ok(documents) => {
                documents.into_iter().for_each(|(line, object)| self.add(file, line, "", object));
            }
            Err(Problems(problems)) => self.problems.extend(problems),
        }
    }

    /// `within` leads from the document at `line` to the object, through any lists.
    fn add(&mut self, file: &Path, line: Option<usize>, within: &str, mut object: Value) {
        let is_list = object["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        if is_list && let Some(items) = object.get_mut("items") {
            let items = if let Value::Array(items) = items.take() { items } else { Vec::new() };
            for (index, item) in items.into_iter().enumerate() {
                self.add(file, line, &format!("{within}items[{index}]: "), item);
            }
            return;
        }
        let id = match ObjectId::of(&object) {
            Ok(id) => id,
            Err(error) => return self.refuse(file, line, format!("{within}{error}")),
        };
        let stage = match (id.api_version.as_str(), id.kind.as_str()) {
            ("v1", "Namespace") => Stage::Namespace,
            ("apiextensions.k8s.io/v1", "CustomResourceDefinition") => Stage::Definition,
            _ => Stage::Other,
        };
        let source = format!("{}:{}", file.display(), line.unwrap_or(1));
        self.entries.push(Entry { source, stage, object });
    }

    fn refuse(&mut self, path: &Path, line: Option<usize>, message: String) {
        let origin = path.display().to_string();
        self.problems.push(Problem { origin, line, field: String::new(), message });
    }
}
