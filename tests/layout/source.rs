//! The modules of `src/`, and the paths that each mentions.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree};

type Segments = Vec<String>;

pub struct Source {
    pub modules: Vec<Module>,
}

#[derive(Default)]
pub struct Module {
    /// Below `crate`.
    pub path: Segments,
    pub is_test: bool,
    /// As written, in a `use` or anywhere else.
    pub mentions: Vec<Segments>,
    /// What each name that a `use` brings in stands for.
    names: BTreeMap<String, Segments>,
}

impl Source {
    pub fn read() -> Self {
        let mut source = Self { modules: Vec::new() };
        source.add(Module::default(), items_in(&root().join("main.rs")));
        source
    }

    /// The modules that define what `module` takes from the rest of the crate.
    pub fn imports_of(&self, module: &Module) -> Vec<Segments> {
        let absolute = module.mentions.iter().filter_map(|path| self.absolute(module, path));
        absolute.map(|path| self.owner(&path)).filter(|path| !path.is_empty()).collect()
    }

    fn add(&mut self, mut module: Module, items: Vec<Item>) {
        for item in items {
            match item {
                Item::Use(import) => module.add_use(Vec::new(), &import.tree),
                Item::Mod(child) => {
                    let path = [&module.path[..], &[child.ident.to_string()]].concat();
                    let is_test =
                        module.is_test || child.attrs.iter().any(|it| it.path().is_ident("cfg"));
                    let items = child.content.map_or_else(|| items_of(&path), |(_, items)| items);
                    self.add(Module { path, is_test, ..Module::default() }, items);
                }
                other => module.add_paths(other.into_token_stream()),
            }
        }
        self.modules.push(module);
    }

    fn find(&self, path: &[String]) -> Option<&Module> {
        self.modules.iter().find(|it| it.path == path)
    }

    /// `None` for a path into another crate.
    fn absolute(&self, module: &Module, path: &[String]) -> Option<Segments> {
        let (first, rest) = path.split_first()?;
        match first.as_str() {
            "crate" => Some(rest.to_vec()),
            "self" => Some([&module.path[..], rest].concat()),
            "super" => {
                let up = path.iter().take_while(|it| *it == "super").count();
                Some([&module.path[..module.path.len() - up], &path[up..]].concat())
            }
            _ => {
                let own = [&module.path[..], path].concat();
                self.find(&own[..=module.path.len()]).is_some().then_some(own)
            }
        }
    }

    fn owner(&self, path: &[String]) -> Segments {
        let module = (0..=path.len()).rev().find_map(|length| self.find(&path[..length]));
        let module = module.expect("the crate's root");
        let origin = path.get(module.path.len()).and_then(|name| module.names.get(name));
        match origin.and_then(|origin| self.absolute(module, origin)) {
            Some(origin) => self.owner(&origin),
            None => module.path.clone(),
        }
    }
}

impl Module {
    pub fn name(&self) -> String {
        self.path.join("::")
    }

    fn add_use(&mut self, mut path: Segments, tree: &UseTree) {
        let (last, name) = match tree {
            UseTree::Path(inner) => {
                path.push(inner.ident.to_string());
                return self.add_use(path, &inner.tree);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|it| self.add_use(path.clone(), it));
            }
            UseTree::Glob(_) => return self.mentions.push(path),
            UseTree::Name(it) => (&it.ident, &it.ident),
            UseTree::Rename(it) => (&it.ident, &it.rename),
        };
        path.extend((last != "self").then(|| last.to_string()));
        self.names.insert(name.to_string(), path.clone());
        self.mentions.push(path);
    }

    /// By tokens, since most paths stand inside macros, which have no syntax tree.
    fn add_paths(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Segments::new(), 0);
        for token in tokens {
            match token {
                TokenTree::Punct(it) if it.as_char() == ':' => colons += 1,
                TokenTree::Ident(name) => {
                    if std::mem::take(&mut colons) != 2 {
                        self.end_path(&mut path);
                    }
                    path.push(name.to_string());
                }
                other => {
                    self.end_path(&mut path);
                    if let TokenTree::Group(group) = other {
                        self.add_paths(group.stream());
                    }
                }
            }
        }
        self.end_path(&mut path);
    }

    fn end_path(&mut self, path: &mut Segments) {
        let mut path = std::mem::take(path);
        if path.len() < 2 {
            return;
        }
        if let Some(imported) = self.names.get(&path[0]) {
            path.splice(..1, imported.clone());
        }
        self.mentions.push(path);
    }
}

fn root() -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn items_of(module: &[String]) -> Vec<Item> {
    let place = root().join(module.join("/"));
    items_in(&if place.is_dir() { place.join("mod.rs") } else { place.with_extension("rs") })
}

fn items_in(file: &Path) -> Vec<Item> {
    syn::parse_file(&fs::read_to_string(file).expect("a module's file")).expect("Rust").items
}
