//! Putting the files of tests/fixtures/format-1 on a lab host.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::Host;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");
pub const RECORD: &str = "/var/lib/kubestrap/record.json";

pub struct Fixture {
    directory: PathBuf,
    pub record: Value,
}

impl Fixture {
    pub fn open(case: &str) -> Self {
        let mut fixture = Self { directory: Path::new(FIXTURES).join(case), record: Value::Null };
        fixture.record = serde_json::from_str(&fixture.read("record.json")).expect("JSON");
        fixture
    }

    pub fn read(&self, file: &str) -> String {
        let path = self.directory.join(file);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path:?}: {error}"))
    }

    pub fn token(&self) -> &str {
        self.record["tokens"][0]["token"].as_str().expect("a token")
    }

    pub fn certificate_key(&self) -> &str {
        self.record["certificateKey"].as_str().expect("a key")
    }

    /// Replaces the host's record, and whatever else a later format keeps.
    pub fn install_record(&self, host: &Host) {
        let mut record = self.record.clone();
        record["ca"] = host.ca_pin().into();
        // The lab's clock is not that of the capture.
        if let Some(expires) = record.pointer_mut("/tokens/0/expires") {
            *expires = host.sh("date -u -d '23 hours' +%FT%TZ").into();
        }
        if let Some(noted) = record.pointer_mut("/etcdToDiscard/1") {
            *noted = host.sh("date -u +%FT%T.%NZ").into();
        }
        host.sh("rm -rf /var/lib/kubestrap /var/lib/kubelet/kubestrap-node-id");
        host.write(RECORD, &record.to_string());
        host.sh(&format!("chmod 700 /var/lib/kubestrap; chmod 600 {RECORD}"));
    }

    /// What the fixture leaves out, since it is secret or large, comes from the host itself.
    pub fn install_backup(&self, host: &Host) {
        let named = self.record["restoreBackup"].as_str();
        let backup = named.or(self.record["rollout"]["backup"].as_str()).expect("a backup");
        for file in self.read("backup.txt").lines() {
            let (kept, place) = (format!("backup/{file}"), format!("{backup}/{file}"));
            if self.directory.join(&kept).exists() {
                host.write(&place, &self.read(&kept));
            } else if let Some(original) = file.strip_prefix("files") {
                host.sh(&format!("install -D {original} {place}"));
            } else {
                host.etcdctl(&format!("snapshot save {place}"));
            }
        }
        host.sh(&format!(
            "chmod -R u=rwX,go= {backup}; find {backup} -type f -exec chmod 600 {{}} +"
        ));
    }
}
