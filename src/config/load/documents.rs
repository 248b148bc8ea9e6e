//! Splits an input into documents and tells their kinds.

use super::{Setting, legacy};
use crate::config::problems::{Place, Problem, Report};
use crate::config::yaml::{self, Limits, Node};
use crate::config::{Kind, nearest, path};

/// In order of precedence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    File,
    Stored,
}

/// One document, already in v1beta4's shape.
#[derive(Clone)]
pub struct Written {
    pub kind: Kind,
    pub layer: Layer,
    /// Everything but `apiVersion` and `kind`.
    pub fields: Node,
    /// What an older version kept here and v1beta4 keeps in another document.
    pub moved: Option<Setting>,
    /// What is wrong with its `apiVersion`. It matters only to a command that uses the document.
    pub refusal: Option<Refusal>,
}

#[derive(Clone)]
pub enum Refusal {
    NeedsMigration(Problem),
    Unknown(Problem),
}

/// `None` if the input cannot be made out.
pub fn read(origin: &str, bytes: &[u8], layer: Layer, report: &mut Report) -> Option<Vec<Written>> {
    let errors_before = report.errors.len();
    let parsed = yaml::parse(origin, bytes, Limits::CONFIGURATION)
        .map_err(|problems| report.errors.extend(problems.0))
        .ok()?;
    report.warnings.extend(parsed.warnings);
    let nodes = parsed.documents;
    if nodes.is_empty() {
        report.errors.push(Place::whole(origin).problem("", "holds no configuration document"));
    }
    let mut documents: Vec<Written> = Vec::new();
    for node in nodes {
        let Some(kind) = kind_of(&node, report) else {
            continue;
        };
        if documents.iter().any(|document| document.kind == kind) {
            report.errors.push(
                node.place.problem("", format!("this is a second {kind}; merge the two into one")),
            );
        } else {
            documents.push(convert(kind, layer, node));
        }
    }
    (report.errors.len() == errors_before || !documents.is_empty()).then_some(documents)
}

fn kind_of(node: &Node, report: &mut Report) -> Option<Kind> {
    let names = Kind::ALL.map(Kind::name);
    let Some((field, name)) = node.get("kind").and_then(|field| Some((field, field.text()?)))
    else {
        let message = match node.entries() {
            Some(_) => format!("this document has no `kind`; give one of {}", names.join(", ")),
            None => format!(
                "a document is a mapping with `apiVersion` and `kind`, but this is {}",
                node.shape()
            ),
        };
        report.errors.push(node.place.problem("", message));
        return None;
    };
    if let Some(kind) = Kind::ALL.into_iter().find(|kind| kind.name() == name) {
        return Some(kind);
    }
    let group =
        node.get("apiVersion").and_then(Node::text).and_then(|version| version.split('/').next());
    let meant_for_us = group.is_none_or(|group| {
        Kind::ALL.iter().any(|kind| kind.api_version().split('/').next() == Some(group))
    });
    if !meant_for_us || name == "ClusterStatus" {
        report.warnings.push(field.place.problem(
            "kind",
            format!("{name:?} is not a kind that kubestrap reads; the document is ignored"),
        ));
    } else {
        let advice = nearest(name, names).map_or_else(
            || format!("give one of {}", names.join(", ")),
            |meant| format!("did you mean `{meant}`?"),
        );
        report.errors.push(field.place.problem("kind", format!("unknown kind {name:?}; {advice}")));
    }
    None
}

fn convert(kind: Kind, layer: Layer, mut fields: Node) -> Written {
    path::remove(&mut fields, "kind");
    let version = path::remove(&mut fields, "apiVersion");
    let place = version.as_ref().map_or(&fields.place, |version| &version.place).clone();
    let version = version.as_ref().and_then(Node::text).unwrap_or_default();
    let mut document = Written { kind, layer, fields, moved: None, refusal: None };
    let existed_before_v1beta4 = matches!(kind, Kind::Init | Kind::Cluster | Kind::Join);
    match version {
        _ if version == kind.api_version() => {}
        "kubeadm.k8s.io/v1beta3" if existed_before_v1beta4 => {
            document.moved = legacy::from_v1beta3(kind, &mut document.fields);
        }
        "kubeadm.k8s.io/v1beta1" | "kubeadm.k8s.io/v1beta2" if existed_before_v1beta4 => {
            document.moved = legacy::from_v1beta2(kind, &mut document.fields);
            let advice = "convert the file with `kubestrap config migrate --old-config FILE`";
            document.refusal = Some(Refusal::NeedsMigration(
                place.problem("apiVersion", format!("{version} is too old; {advice}")),
            ));
        }
        _ => {
            let fault = if version.is_empty() {
                "is missing".to_owned()
            } else {
                format!("{version:?} is not a version of {kind}")
            };
            document.refusal = Some(Refusal::Unknown(
                place.problem("apiVersion", format!("{fault}; use {}", kind.api_version())),
            ));
        }
    }
    document
}
