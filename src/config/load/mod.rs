//! Puts a configuration together: flags over the file, over what is stored, over fallbacks.

mod decode;
mod documents;
mod legacy;
mod overlay;
mod resolve;
mod scalar;
mod suggest;

use serde_json::{Value, json};

use super::problems::{Place, Problem, Report};
use super::yaml::Node;
use super::{Addon, Kind, path};
use documents::{Layer, Written};

/// The inputs of one command. Adding one never fails: its problems are reported with all the
/// others when a configuration is asked for.
#[derive(Clone, Default)]
pub struct Sources {
    documents: Vec<Written>,
    flags: Vec<Setting>,
    fallbacks: Vec<Setting>,
    allow_unknown_fields: bool,
    accepts_any_release: bool,
    /// An input could not be parsed, so what it seems to lack says nothing.
    unreadable: bool,
    report: Report,
}

/// The values of a KubeletConfiguration that the kubelet could not decode.
pub fn kubelet_type_errors(origin: &str, document: &Value) -> Vec<Problem> {
    let (tree, mut report) = (Node::from_json(document, &Place::whole(origin)), Report::default());
    decode::decode(Kind::Kubelet, tree, false, decode::RefusedFields::None, &mut report);
    report.errors
}

/// One field's value, from outside any document.
#[derive(Clone)]
struct Setting {
    kind: Kind,
    path: String,
    value: Node,
}

impl Setting {
    fn new(kind: Kind, path: &str, origin: &str, value: &Value) -> Self {
        Self { kind, path: path.to_owned(), value: Node::from_json(value, &Place::whole(origin)) }
    }
}

impl Sources {
    pub fn new() -> Self {
        Self::default()
    }

    /// The user's file. `name` is its path: relative addon manifests are joined to its directory.
    pub fn file(&mut self, name: &str, bytes: &[u8]) -> &mut Self {
        self.read(name, bytes, Layer::File)
    }

    /// Documents from the cluster or the node, used for the kinds that the file lacks. Of two
    /// stored documents of one kind, the first added is used.
    pub fn stored(&mut self, origin: &str, text: &str) -> &mut Self {
        self.read(origin, text.as_bytes(), Layer::Stored)
    }

    /// Sets the field at `path`, such as `bootstrapTokens[0].ttl`. Text is read as the field's
    /// type. A list replaces the file's, except that extra arguments replace only those of the
    /// same name and `ignorePreflightErrors` add up. A mapping is merged, so `json!({})` only
    /// makes sure that a section exists.
    pub fn flag(
        &mut self,
        kind: Kind,
        path: &str,
        flag: &str,
        value: impl Into<Value>,
    ) -> &mut Self {
        self.flags.push(Setting::new(kind, path, flag, &value.into()));
        self
    }

    /// Fills a field that nobody set, or an advertise address of `0.0.0.0` or `::`. It never
    /// creates a section whose presence has a meaning, such as `controlPlane`.
    pub fn fallback(&mut self, kind: Kind, path: &str, value: impl Into<Value>) -> &mut Self {
        self.fallbacks.push(Setting::new(kind, path, "found on this host", &value.into()));
        self
    }

    /// Makes an unknown field in the file a warning.
    pub fn allow_unknown_fields(&mut self, allow: bool) -> &mut Self {
        self.allow_unknown_fields = allow;
        self
    }

    /// For a command that renders no manifest, and has to work on a cluster that is newer or older
    /// than any we know. Its version, and whatever it has stored that we cannot read, are warnings.
    pub fn accept_any_release(&mut self) -> &mut Self {
        self.accepts_any_release = true;
        self
    }

    /// For a document from which the caller has taken what it needs.
    pub fn forget(&mut self, kind: Kind) {
        self.documents.retain(|document| document.kind != kind);
    }

    /// The winning text of a scalar; an empty string for a mapping or list that is present.
    pub fn get(&self, kind: Kind, path: &str) -> Option<String> {
        let tree = self.tree(kind);
        let node = path::find(&tree, path).filter(|node| !node.is_unset())?;
        Some(node.text().unwrap_or_default().to_owned())
    }

    /// Adds a problem that only the caller can see, at the place where `path` was written.
    pub fn refuse(&mut self, kind: Kind, path: &str, message: impl std::fmt::Display) {
        let tree = self.tree(kind);
        let place = &path::find(&tree, path).unwrap_or(&tree).place;
        self.report.errors.push(place.problem(path, message));
    }

    /// Whether `dns.disabled` or `proxy.disabled` leaves the addon of this name out.
    pub fn disables_addon(&self, name: &str) -> bool {
        Addon::WITH_SWITCH.iter().any(|(addon, field)| {
            addon.name() == name && self.get(Kind::Cluster, field).as_deref() == Some("true")
        })
    }

    /// Whether the file or a stored text has a document of this kind.
    pub fn has(&self, kind: Kind) -> bool {
        self.document(kind).is_some()
    }

    fn read(&mut self, origin: &str, bytes: &[u8], layer: Layer) -> &mut Self {
        match documents::read(origin, bytes, layer, &mut self.report) {
            Some(documents) => self.documents.extend(documents),
            None => self.unreadable = true,
        }
        self
    }

    fn document(&self, kind: Kind) -> Option<&Written> {
        self.documents
            .iter()
            .filter(|document| document.kind == kind)
            .min_by_key(|document| document.layer)
    }

    fn in_file(&self) -> impl Iterator<Item = &Written> {
        self.documents.iter().filter(|document| document.layer == Layer::File)
    }

    /// All the layers of `kind` as one document.
    fn tree(&self, kind: Kind) -> Node {
        let mut tree = match self.document(kind) {
            Some(document) => document.fields.clone(),
            None => Node::from_json(&json!({}), &Place::whole(kind.name())),
        };
        for flag in self.flags.iter().filter(|flag| flag.kind == kind) {
            overlay::set(&mut tree, &flag.path, &flag.value);
        }
        let moved = self.in_file().filter_map(|document| document.moved.as_ref());
        for fallback in moved.chain(&self.fallbacks).filter(|fallback| fallback.kind == kind) {
            overlay::fill(&mut tree, &fallback.path, &fallback.value);
        }
        tree
    }
}
