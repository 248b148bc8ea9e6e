//! Everything that `init` would write, on the host and in the cluster, for each of cases.yaml
//! and for generated configurations.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::compare::Differences;
use super::generator::Generator;
use super::meaning;
use crate::harness::{Host, HostSpec, Kubernetes, Lab, Network};

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scenarios/differential/cases.yaml");
const SAMPLE: u64 = 20;
const DIR: &str = "/root/dry";

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    version: String,
    environment: String,
    flags: String,
    documents: Vec<Value>,
    patches: BTreeMap<String, Value>,
}

#[test]
#[ignore = "needs root and lab hosts; see docs/testing.md"]
fn init_writes_what_kubeadm_would() {
    compare_with_kubeadm(0..SAMPLE);
}

/// On cases.yaml, and on one generated configuration for each seed.
pub fn compare_with_kubeadm(seeds: Range<u64>) {
    let cases = std::fs::read_to_string(CASES).expect("the cases");
    let mut cases: Vec<Case> = serde_yaml::from_str(&cases).expect("a list of cases");
    assert!(cases.len() >= 12);
    let lab = Lab::acquire();
    let host = lab.host(HostSpec::new("cp1", 10).network(Network::Dual));
    // kubeadm's dry run asks the endpoint, and is quick only if that refuses.
    host.sh("echo '192.0.2.10 api.lab.test' >> /etc/hosts");

    let schema: Value = serde_json::from_str(&host.sh("kubestrap config schema")).expect("JSON");
    for seed in seeds {
        let (release, documents) = Generator::new(seed, schema.clone()).configuration();
        let (name, version) = (format!("seed-{seed}"), release.version().to_owned());
        cases.push(Case { name, version, documents, ..Case::default() });
    }
    let mut differences = Differences::default();
    for case in cases {
        let (kubeadm, arguments) = (case.kubeadm(), case.prepare(&host));
        let input = serde_json::to_string(&case).expect("JSON");
        let [kubeadm, ours] = [&format!("{kubeadm} init"), "kubestrap init --addons coredns,kube-proxy"].map(|init| {
            let variables = format!("{} KUBEADM_INIT_DRYRUN_DIR={DIR}", case.environment);
            let printed = host.run(&format!(
                "rm -rf {DIR}; mkdir {DIR}; {variables} {init} --dry-run --skip-phases preflight {arguments}"
            ));
            let printed = printed.result().unwrap_or_else(|failure| panic!("{input}\n{failure}"));
            let (files, objects) = (files(&host), objects(&printed, &input));
            assert!(files.len() > 20 && objects.len() > 20, "{} of {init}: {printed}", case.name);
            json!({"files": files, "objects": objects})
        });
        differences.collect(&case.name, "init", &kubeadm, &ours);
    }
    differences.assert_as_listed("init");
}

impl Case {
    fn kubeadm(&self) -> String {
        let mut releases = [Kubernetes::V1_32, Kubernetes::V1_33, Kubernetes::V1_34].into_iter();
        let release = releases.find(|release| release.version() == self.version);
        release.expect("a version that the lab has").program("kubeadm")
    }

    /// Puts the case's files on the host, and returns init's arguments.
    fn prepare(&self, host: &Host) -> String {
        for (name, patch) in &self.patches {
            host.write(&format!("/root/{}/{name}", self.name), &patch.to_string());
        }
        if self.documents.is_empty() {
            return format!("--kubernetes-version {} {}", self.version, self.flags);
        }
        let documents = self.documents.iter().cloned().map(|mut document| {
            if document["kind"] == "ClusterConfiguration" {
                document["kubernetesVersion"] = self.version.as_str().into();
            }
            let fields = document.as_object_mut().expect("a document");
            fields.entry("apiVersion").or_insert("kubeadm.k8s.io/v1beta4".into());
            // JSON is YAML in which no text can be taken for a number or a boolean.
            format!("{document:#}\n")
        });
        host.write("/root/init.yaml", &documents.collect::<Vec<_>>().join("---\n"));
        format!("--config /root/init.yaml {}", self.flags)
    }
}

fn files(host: &Host) -> Map<String, Value> {
    let all = host.sh(&format!(r"find {DIR} -type f -printf '\0%P\0%m\0' -exec cat {{}} \;"));
    let parts: Vec<_> = all.split('\0').skip(1).collect();
    let file = |[name, mode, text]: &[&str; 3]| {
        let mut file = match *name {
            "kubeadm-flags.env" => meaning::flags(kubelet_arguments(host).split_terminator('\0')),
            _ => meaning::of_text(text),
        };
        file["fileMode"] = (*mode).into();
        ((*name).to_owned(), file)
    };
    parts.as_chunks().0.iter().map(file).collect()
}

/// As systemd splits them.
fn kubelet_arguments(host: &Host) -> String {
    host.sh(&format!(
        r"systemd-run --quiet --pipe --collect -p EnvironmentFile={DIR}/kubeadm-flags.env \
            printf '%s\0' '$KUBELET_KUBEADM_ARGS'"
    ))
}

/// The last printed state of each object, by kind and name.
fn objects(printed: &str, input: &str) -> Map<String, Value> {
    let mut objects = Map::new();
    let mut lines = printed.lines();
    while let Some(line) = lines.next() {
        if line != "[dryrun] Attached object:" && !line.starts_with("# would ") {
            continue;
        }
        // Blank lines inside a ConfigMap's text are followed by indented ones.
        let is_yaml = |line: &&str| {
            let key = line.split_once(':').map(|(key, _)| key);
            line.is_empty()
                || line.starts_with(' ')
                || line.starts_with("- ")
                || key.is_some_and(|key| key.chars().all(char::is_alphabetic))
        };
        let text: Vec<_> = lines.clone().take_while(is_yaml).collect();
        let mut object: Value = serde_yaml::from_str(&text.join("\n")).expect("an object");
        let mut name = object["metadata"]["name"].as_str().expect("a name").to_owned();
        let kind = object["kind"].as_str().expect("a kind").to_owned();
        // kubeadm prints the Node as it was before its patch. scripts.rs compares a real one,
        // and real tokens.
        if kind == "Node" {
            continue;
        }
        if kind == "Secret" {
            meaning::fields(&mut object["data"]).for_each(|value| *value = "withheld".into());
            if name.starts_with("bootstrap-token-") && !input.contains(&name[name.len() - 6..]) {
                let signs = object["data"].get("usage-bootstrap-signing").is_some();
                name = format!("bootstrap-token-{}", if signs { "random" } else { "owner" });
                object["metadata"]["name"] = name.as_str().into();
            }
            if let Some(owner) = object.pointer_mut("/metadata/ownerReferences/0") {
                (owner["name"], owner["uid"]) = (Value::Null, Value::Null);
            }
        }
        objects.insert(format!("{kind}/{name}"), meaning::of_document(object));
    }
    objects
}
