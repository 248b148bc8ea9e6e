//! The files in `examples/`, as they are and as editors and shells save them.

use std::collections::BTreeSet;
use std::fs;

use crate::sandbox::{Sandbox, documents};

const DIR: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");

/// Each with the one warning it is meant to get, if any.
const CONFIGURATIONS: [(&str, Option<&str>); 11] = [
    ("air-gapped.yaml", None),
    ("dual-stack.yaml", None),
    ("external-etcd.yaml", None),
    ("flannel.yaml", None),
    ("ha-init.yaml", None),
    ("ha-join.yaml", None),
    ("ipv6-only.yaml", None),
    ("lab-cluster.yaml", Some("the Corefile is written without")),
    ("minimal.yaml", None),
    ("no-kube-proxy.yaml", Some("must implement Services")),
    ("whole-cluster.yaml", None),
];
const NO_CONFIGURATIONS: [&str; 5] =
    ["10-kubestrap.conf", "build-packages.sh", "provision.sh", "sign-requests.sh", "try-it.sh"];

fn example(name: &str) -> String {
    fs::read_to_string(format!("{DIR}/{name}")).unwrap()
}

#[test]
fn no_example_is_left_untested() {
    let files = fs::read_dir(DIR).unwrap().map(|entry| entry.unwrap().file_name());
    let known = CONFIGURATIONS.map(|(name, _)| name).into_iter().chain(NO_CONFIGURATIONS);
    assert_eq!(files.collect::<BTreeSet<_>>(), known.map(Into::into).collect());
}

#[test]
fn every_example_loads_with_only_its_expected_warning() {
    for (name, warning) in CONFIGURATIONS {
        let sandbox = Sandbox::new().file(name, example(name));
        let outcome = sandbox.run(&format!("config validate --config {name}")).succeeds();
        let said = outcome.says(warning.unwrap_or_default()).stderr;
        assert_eq!(said.lines().count(), warning.iter().count(), "{name}: {said}");
    }
}

#[test]
fn an_example_means_the_same_however_it_is_saved_or_passed() {
    let clean = example("air-gapped.yaml");
    let windows = format!("\u{FEFF}{}", clean.replace('\n', "\r\n"));
    let json = serde_json::to_string_pretty(&documents(&clean)[0]).unwrap().replace("  ", "\t");
    let merged = clean.replace("kubernetesVersion: v1.34.3", "<<: &v {kubernetesVersion: v1.34.3}");
    for bytes in [
        clean.replace(": ", ":\t").into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into_bytes(),
        json.into_bytes(),
        merged.into_bytes(),
    ] {
        let sandbox = Sandbox::new().file("saved", bytes);
        for path in ["saved", "-", "/dev/fd/0"] {
            let outcome = sandbox.pipe("saved", &format!("config images list --config {path}"));
            outcome.succeeds().prints("registry.example.com:5000/kubernetes/kube-proxy:v1.34.3");
        }
    }
}

#[test]
fn every_example_reads_the_same_however_it_is_saved_or_is_refused_with_the_cause() {
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let migrate = |bytes: Vec<u8>| {
        Sandbox::new().file("saved", bytes).run("config migrate --old-config saved")
    };
    for (name, _) in CONFIGURATIONS {
        let clean = example(name);
        let expected = migrate(clean.clone().into()).succeeds().stdout;
        let windows = format!("\u{FEFF}{}", clean.replace('\n', "\r\n"));
        let joined = windows.replace("---\r\n", "\u{FEFF}---\r\n");
        for bytes in [
            utf16(&windows),
            utf16(&joined),
            windows.into(),
            joined.into(),
            clean.trim_end().into(),
        ] {
            assert_eq!(migrate(bytes).succeeds().stdout, expected, "{name}");
        }
        let latin1 = [b"# caf\xE9\n", clean.as_bytes()].concat();
        let with_nul = clean.replace("kind:", "\0kind:").into();
        for bytes in [utf16(&clean), latin1, with_nul] {
            migrate(bytes).exits(3).says("save it as UTF-8");
        }
    }
}
