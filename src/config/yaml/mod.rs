//! YAML as Kubernetes' Go programs read it, which is version 1.1.

mod node;
mod parse;
mod scalar;
mod write;

use serde_json::Value;

use super::Problems;

pub(super) use node::{Content, Node};
pub(super) use parse::parse;
pub(super) use scalar::resolve;
pub use write::to_string;

/// The most that one input may hold. Aliases count as what they stand for.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub bytes: usize,
    pub depth: usize,
    /// Keys, scalars, lists and mappings together.
    pub nodes: usize,
}

impl Limits {
    pub const CONFIGURATION: Self = Self { bytes: 4 << 20, depth: 64, nodes: 200_000 };
    pub const MANIFESTS: Self = Self { bytes: 16 << 20, depth: 128, nodes: 500_000 };
}

/// The documents of a YAML or JSON file, leaving out empty ones. `name` is for messages.
pub fn documents(name: &str, bytes: &[u8], limits: Limits) -> Result<Vec<Value>, Problems> {
    let parsed = parse(name, bytes, limits)?;
    Ok(parsed.documents.iter().map(Node::to_json).collect())
}

/// As [`documents`], each with the line it starts on.
pub fn documents_with_lines(
    name: &str,
    bytes: &[u8],
    limits: Limits,
) -> Result<Vec<(Option<usize>, Value)>, Problems> {
    let located = |node: Node| (node.place.line.map(|line| line as usize), node.to_json());
    Ok(parse(name, bytes, limits)?.documents.into_iter().map(located).collect())
}

#[cfg(test)]
mod tests;
