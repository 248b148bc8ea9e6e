//! The layers of `src/`, as docs/architecture.md describes them.

mod source;

use std::collections::BTreeSet;

use source::{Module, Source};

/// Each may import only from those after it.
const LAYERS: [&str; 13] = [
    "cli",
    "fleet",
    "phases",
    "workflow",
    "rollout",
    "cluster",
    "node",
    "etcd",
    "pki",
    "components",
    "io",
    "config",
    "report",
];

/// What reads or changes the machine. A `File` that `io` has opened may be used anywhere.
const EFFECTS: [&str; 9] = [
    "std::fs",
    "std::process::Command",
    "std::net::TcpStream",
    "std::os::unix::net",
    "tokio::fs",
    "tokio::net",
    "tokio::process",
    "rustix",
    "kube",
];

fn depth(layer: &str) -> usize {
    let found = LAYERS.iter().position(|it| *it == layer);
    found.unwrap_or_else(|| panic!("src/{layer} is not a layer; see docs/architecture.md"))
}

#[test]
fn imports_point_down() {
    let source = Source::read();
    let mut upward = BTreeSet::new();
    for module in source.modules.iter().filter(|it| !it.path.is_empty()) {
        for target in source.imports_of(module) {
            if depth(&target[0]) < depth(&module.path[0]) {
                upward.insert(format!("{} imports {}", module.name(), target.join("::")));
            }
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
    let present: BTreeSet<_> = source.modules.iter().filter_map(|it| it.path.first()).collect();
    assert_eq!(present.len(), LAYERS.len());
}

/// A directory counts as one sibling, and a re-export as the module that it comes from.
#[test]
fn no_two_siblings_import_each_other() {
    let source = Source::read();
    let mut edges = BTreeSet::new();
    for module in source.modules.iter().filter(|it| !it.is_test) {
        for target in source.imports_of(module) {
            let shared = module.path.iter().zip(&target).take_while(|(a, b)| a == b).count();
            if let (Some(from), Some(to)) = (module.path.get(..=shared), target.get(..=shared)) {
                edges.insert((from.join("::"), to.join("::")));
            }
        }
    }
    assert!(edges.contains(&("etcd::changes".into(), "etcd::client".into())), "re-exports count");
    let is_mutual =
        |(from, to): &&(String, String)| from < to && edges.contains(&(to.clone(), from.clone()));
    let mutual: Vec<_> = edges.iter().filter(is_mutual).collect();
    assert!(mutual.is_empty(), "{mutual:#?}");
}

#[test]
fn only_io_has_effects() {
    let is_effect = |path: &String| {
        let is_within = |effect: &&str| path == effect || path.starts_with(&format!("{effect}::"));
        EFFECTS.iter().any(is_within) && path != "std::fs::File"
    };
    let effects = |module: &Module| -> Vec<String> {
        let paths = module.mentions.iter().map(|it| it.join("::"));
        paths.filter(is_effect).map(|path| format!("{} uses {path}", module.name())).collect()
    };
    let source = Source::read();
    let product = source.modules.iter().filter(|it| !it.is_test);
    let (io, others): (Vec<_>, Vec<_>) =
        product.partition(|it| it.path.first().is_some_and(|it| it == "io"));
    assert!(io.into_iter().flat_map(effects).count() > 0, "effects are recognised");
    assert_eq!(others.into_iter().flat_map(effects).collect::<Vec<_>>(), Vec::<String>::new());
}
