//! What a dry run leaves on disk in place of a file. Nothing deletes its directory.

use std::path::Path;

use super::document::embedded_document;
use super::{HIDDEN, Redaction, Secrets};

const KNOWN_KINDS: [&str; 3] = ["Pod", "KubeletConfiguration", "Config"];

/// A file of an unknown kind may hold anything, so none of it stays. `keeps_keys` is for a run whose
/// keys open nothing that exists.
pub fn for_dry_run(path: &Path, content: &[u8], keeps_keys: bool, known: &Secrets) -> String {
    let mut text = String::from_utf8_lossy(content).into_owned();
    let kind =
        embedded_document(&text).map(|document| document["kind"].clone()).unwrap_or_default();
    let has_key = text.contains("PRIVATE KEY-----");
    let ending = path.extension().and_then(|it| it.to_str()).unwrap_or_default();
    if keeps_keys && (has_key || kind == "Config") || !has_key && ["crt", "pub"].contains(&ending) {
        return text;
    }
    let is_kubelets = path.ends_with("kubeadm-flags.env") || path.ends_with("instance-config.yaml");
    if is_kubelets {
        known.hide_in(&mut text);
    } else if KNOWN_KINDS.iter().any(|known| kind == *known) {
        Redaction::default().apply_to_text(&mut text);
    } else {
        text = format!("{HIDDEN}: a dry run keeps no secrets, and this file may hold some)\n");
    }
    text
}

pub fn is_redacted(content: &[u8]) -> bool {
    String::from_utf8_lossy(content).contains(HIDDEN)
}
