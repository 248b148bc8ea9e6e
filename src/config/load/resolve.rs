//! Turns the layers into the typed, checked configuration of each command.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::decode::RefusedFields;
use super::documents::{Layer, Refusal};
use super::{Sources, decode};
use crate::config::decoded::Decoded;
use crate::config::problems::{Place, Problem, Report};
use crate::config::release::{RELEASES, Release};
use crate::config::validate::{self, Checks, Validate};
use crate::config::{
    ClusterConfiguration, InitConfig, InitConfiguration, Inventory, JoinConfiguration, Kind,
    Loaded, Problems, ResetConfiguration, UpgradeConfiguration, VersionRequest, yaml,
};

const INIT_KINDS: [Kind; 4] = [Kind::Init, Kind::Cluster, Kind::Kubelet, Kind::KubeProxy];
/// They say where the data and the keys are, for which a default must never stand in.
const PLACES: [&str; 6] = [
    "certificatesDir",
    "etcd",
    "etcd.external",
    "etcd.external.endpoints",
    "etcd.local",
    "etcd.local.dataDir",
];

impl Sources {
    pub fn init(&self) -> Result<Loaded<InitConfig>, Problems> {
        self.resolve(Purpose::Run, &INIT_KINDS, |resolver| resolver.init())
    }

    /// For commands that take any file, and so do not remark on its other documents.
    pub fn cluster(&self) -> Result<Loaded<ClusterConfiguration>, Problems> {
        self.resolve(Purpose::Run, &Kind::ALL, |resolver| Some(resolver.cluster()?.0))
    }

    pub fn join(&self) -> Result<Loaded<JoinConfiguration>, Problems> {
        self.resolve(Purpose::Run, &[Kind::Join], |resolver| resolver.join())
    }

    /// For a node that has credentials for its cluster, and so may go without `discovery`.
    pub fn join_with_credentials(&self) -> Result<Loaded<JoinConfiguration>, Problems> {
        self.resolve(Purpose::Run, &[Kind::Join], |resolver| resolver.typed())
    }

    pub fn reset(&self) -> Result<Loaded<ResetConfiguration>, Problems> {
        self.resolve(Purpose::Run, &[Kind::Reset], |resolver| resolver.typed())
    }

    pub fn upgrade(&self) -> Result<Loaded<UpgradeConfiguration>, Problems> {
        self.resolve(Purpose::Run, &[Kind::Upgrade], |resolver| resolver.typed())
    }

    pub fn inventory(&self) -> Result<Loaded<Inventory>, Problems> {
        self.resolve(Purpose::Run, &Kind::ALL, |resolver| resolver.inventory())
    }

    /// The file of `apply`. No script of kubeadm's has it, so every unknown field is refused.
    pub fn whole_cluster(&self) -> Result<Loaded<(Inventory, InitConfig)>, Problems> {
        let used = [&INIT_KINDS[..], &[Kind::Inventory]].concat();
        self.resolve(Purpose::RunStrictly, &used, |resolver| {
            let (inventory, mut config) = (resolver.inventory(), resolver.init()?);
            if let Some(init) = self.document(Kind::Init) {
                locate(config.init.patches.directory.iter_mut(), &init.fields.place);
            }
            Some((inventory?, config))
        })
    }

    /// Checks every document without the network or facts of the host. The value is the file's kinds.
    pub fn validate_all(&self) -> Result<Loaded<Vec<Kind>>, Problems> {
        self.resolve(Purpose::Validate, &Kind::ALL, |resolver| {
            resolver.init();
            resolver.typed::<ResetConfiguration>();
            resolver.typed::<UpgradeConfiguration>();
            resolver.inventory();
            if self.has(Kind::Join) {
                resolver.join();
            }
            Some(self.in_file().map(|document| document.kind).collect())
        })
    }

    /// The file in v1beta4, from any version since v1beta1. It says what the file said and adds
    /// no defaults, so it serves the same hosts as before.
    pub fn migrate(&self) -> Result<Loaded<String>, Problems> {
        self.resolve(Purpose::Migrate, &Kind::ALL, |resolver| {
            let mut texts = Vec::new();
            for kind in self.kinds_after_migration() {
                let document = kind.document(resolver.decode(kind).fields);
                texts.extend(resolver.or_report(kind, yaml::to_string(&document)));
            }
            Some(texts.join("---\n"))
        })
    }

    /// The file's kinds, and those that take over a field from one of them.
    fn kinds_after_migration(&self) -> Vec<Kind> {
        let mut kinds: Vec<_> = self.in_file().map(|document| document.kind).collect();
        for document in self.in_file() {
            if let Some(moved) = &document.moved
                && !self.has(moved.kind)
            {
                kinds.push(moved.kind);
            }
        }
        kinds
    }

    fn resolve<T>(
        &self,
        purpose: Purpose,
        used: &[Kind],
        build: impl FnOnce(&mut Resolver<'_>) -> Option<T>,
    ) -> Result<Loaded<T>, Problems> {
        let mut resolver = Resolver { sources: self, purpose, report: self.report.clone() };
        self.report_unused_documents(used, &mut resolver.report);
        let value = if self.unreadable { None } else { build(&mut resolver) };
        if self.accepts_any_release && value.is_some() {
            let Report { errors, warnings } = &mut resolver.report;
            let may_go_without =
                |it: &mut Problem| self.is_stored(&it.origin) && !PLACES.contains(&&*it.field);
            warnings.extend(errors.extract_if(.., may_go_without));
        }
        resolver.report.finish(value)
    }

    fn report_unused_documents(&self, used: &[Kind], report: &mut Report) {
        let is_of_use = self.in_file().any(|document| used.contains(&document.kind));
        for document in self.in_file().filter(|document| !used.contains(&document.kind)) {
            let (kind, place) = (document.kind, &document.fields.place);
            if is_of_use || self.unreadable || used != INIT_KINDS {
                let message =
                    format!("this command does not use a {kind}; the document is ignored");
                report.warnings.push(place.problem("", message));
            } else if self.in_file().next().is_some_and(|first| first.kind == kind) {
                // Going on with defaults would make a new cluster out of a worker's file.
                let message = format!(
                    "this command does not use a {kind}, and the file has no InitConfiguration or ClusterConfiguration; is it the right file?"
                );
                report.errors.push(place.problem("", message));
            }
        }
    }

    fn is_stored(&self, origin: &str) -> bool {
        let mut stored = self.documents.iter().filter(|document| document.layer == Layer::Stored);
        stored.any(|document| *document.fields.place.origin == *origin)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Run,
    RunStrictly,
    Validate,
    Migrate,
}

struct Resolver<'a> {
    sources: &'a Sources,
    purpose: Purpose,
    report: Report,
}

impl Resolver<'_> {
    fn decode(&mut self, kind: Kind) -> Decoded {
        let document = self.sources.document(kind);
        match document.and_then(|document| document.refusal.clone()) {
            Some(Refusal::NeedsMigration(_)) if self.purpose == Purpose::Migrate => {}
            Some(Refusal::NeedsMigration(problem) | Refusal::Unknown(problem)) => {
                self.report.errors.push(problem)
            }
            None => {}
        }
        let stored = document.is_some_and(|document| document.layer == Layer::Stored);
        let refused = match self.purpose {
            _ if self.sources.allow_unknown_fields => RefusedFields::None,
            Purpose::Run => RefusedFields::NearMisses,
            Purpose::RunStrictly | Purpose::Validate | Purpose::Migrate => RefusedFields::All,
        };
        decode::decode(kind, self.sources.tree(kind), stored, refused, &mut self.report)
    }

    fn or_report<T>(&mut self, kind: Kind, result: serde_json::Result<T>) -> Option<T> {
        result
            .map_err(|error| self.report.errors.push(Place::whole(kind.name()).problem("", error)))
            .ok()
    }

    fn checked<T: Validate + DeserializeOwned>(&mut self, decoded: &Decoded) -> Option<T> {
        let mut value: T =
            self.or_report(T::KIND, serde_json::from_value(decoded.fields.clone().into()))?;
        value.validate(&mut Checks::new(decoded, &mut self.report));
        Some(value)
    }

    fn typed<T: Validate + DeserializeOwned>(&mut self) -> Option<T> {
        let decoded = self.decode(T::KIND);
        self.checked(&decoded)
    }

    fn join(&mut self) -> Option<JoinConfiguration> {
        let decoded = self.decode(Kind::Join);
        let join: JoinConfiguration = self.checked(&decoded)?;
        validate::discovery_is_given(&join.discovery, &mut Checks::new(&decoded, &mut self.report));
        Some(join)
    }

    fn inventory(&mut self) -> Option<Inventory> {
        let decoded = self.decode(Kind::Inventory);
        let mut inventory: Inventory = self.checked(&decoded)?;
        let keys = inventory.hosts.iter_mut().filter_map(|host| host.identity_file.as_mut());
        // ssh expands a leading tilde.
        let paths = keys.filter(|key| !key.starts_with("~")).chain(inventory.binaries.values_mut());
        locate(paths, decoded.locate("hosts").1);
        Some(inventory)
    }

    fn cluster(&mut self) -> Option<(ClusterConfiguration, Decoded)> {
        let mut decoded = self.decode(Kind::Cluster);
        self.replace_version_label(&mut decoded);
        let mut cluster: ClusterConfiguration = self.checked(&decoded)?;
        self.check_release(&cluster, &decoded);
        cluster.unknown_fields = std::mem::take(&mut decoded.unknown_fields);
        locate_addon_files(&mut cluster, &decoded);
        Some((cluster, decoded))
    }

    fn check_release(&mut self, cluster: &ClusterConfiguration, decoded: &Decoded) {
        let Err(unsupported) = Release::of(&cluster.kubernetes_version) else { return };
        if self.sources.accepts_any_release {
            let message =
                format!("{unsupported}; this command goes by {}", cluster.release().minor);
            self.report.warnings.push(decoded.problem("kubernetesVersion", message));
        } else {
            self.report.errors.push(decoded.problem("kubernetesVersion", unsupported));
        }
    }

    /// A label needs the network. The caller looks it up and sets the result as a flag; to
    /// validate, any version of the label's minor will do.
    fn replace_version_label(&mut self, decoded: &mut Decoded) {
        const FIELD: &str = "kubernetesVersion";
        let request = decoded.fields.get(FIELD).and_then(Value::as_str).map(str::parse);
        let Some(Ok(VersionRequest::Label(label))) = request else {
            return;
        };
        let release = match label.split_once('-') {
            Some((_, minor)) if minor != "1" => {
                RELEASES.iter().find(|release| release.minor.to_string() == minor)
            }
            _ => Some(Release::newest()),
        };
        let fault = match release {
            None => Some(format!(
                "{label} is not supported: this kubestrap handles {} to {}",
                RELEASES[0].minor,
                Release::newest().minor
            )),
            Some(_) if matches!(self.purpose, Purpose::Run | Purpose::RunStrictly) => {
                Some(format!("this command cannot look up {label}; give a full version"))
            }
            Some(_) => None,
        };
        self.report.errors.extend(fault.map(|fault| decoded.problem(FIELD, fault)));
        let version = release.unwrap_or(Release::newest()).default_version();
        decoded.fields.insert(FIELD.to_owned(), version.to_string().into());
    }

    fn component(&mut self, kind: Kind) -> Option<Decoded> {
        let mut decoded = self.decode(kind);
        if !self.sources.has(kind) && decoded.fields.is_empty() {
            return None;
        }
        decoded.fields.insert("apiVersion".to_owned(), kind.api_version().into());
        decoded.fields.insert("kind".to_owned(), kind.name().into());
        Some(decoded)
    }

    fn init(&mut self) -> Option<InitConfig> {
        let init: Option<InitConfiguration> = self.typed();
        let kubelet = self.component(Kind::Kubelet);
        let kube_proxy = self.component(Kind::KubeProxy);
        let (mut cluster, written) = self.cluster()?;
        let init = init?;
        // Stored without a port, it would mean another one on a node with another bindPort.
        let port = init.local_api_endpoint.bind_port;
        cluster.control_plane_endpoint = cluster.control_plane_endpoint.map(|it| it.or_port(port));
        validate::endpoint_against_cluster(
            &init.local_api_endpoint,
            &cluster,
            &mut Checks::new(&written, &mut self.report),
        );
        if let Some(kubelet) = &kubelet {
            validate::kubelet(
                &kubelet.fields,
                &cluster,
                &mut Checks::new(kubelet, &mut self.report),
            );
        }
        if let Some(kube_proxy) = kube_proxy.as_ref().filter(|_| !written.refused("addons")) {
            validate::kube_proxy(&cluster, &mut Checks::new(kube_proxy, &mut self.report));
        }
        let kubelet = kubelet.map_or_else(Map::new, |decoded| decoded.fields);
        Some(InitConfig {
            init,
            cluster,
            kubelet,
            kube_proxy: kube_proxy.map(|decoded| decoded.fields),
        })
    }
}

fn locate_addon_files(cluster: &mut ClusterConfiguration, decoded: &Decoded) {
    for addon in cluster.addons.iter_mut().flatten().filter(|_| !decoded.is_stored("addons")) {
        locate(addon.paths_mut().into_iter(), decoded.locate("addons").1);
    }
}

/// Joins relative paths to the directory of the file that names them. A pipe has none of its own.
fn locate<'a>(paths: impl Iterator<Item = &'a mut PathBuf>, place: &Place) {
    let file = Path::new(&*place.origin);
    if place.line.is_none() || is_pipe(file) {
        return;
    }
    let directory = file.parent().unwrap_or(Path::new(""));
    for path in paths {
        *path = directory.join(&path).components().collect();
    }
}

fn is_pipe(path: &Path) -> bool {
    ["/dev/stdin", "/dev/fd", "/proc/self/fd"].iter().any(|prefix| path.starts_with(prefix))
}
