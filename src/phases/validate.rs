//! `config validate`: every check of a file that needs neither a cluster nor the node.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::cluster::addons;
use crate::components::static_pods::{self, Component};
use crate::config::{AddonSource, Kind, Problem, Sources, Token};
use crate::io::host::Host;
use crate::report::result::CommandResult;

#[derive(Serialize, JsonSchema)]
pub struct Validation {
    /// The kinds of the file's documents. Empty if it has problems.
    kinds: Vec<&'static str>,
    /// The first 100 mistakes.
    problems: Vec<Problem>,
}

impl CommandResult for Validation {
    fn text(&self) -> Option<String> {
        self.problems.is_empty().then(|| "ok".to_owned())
    }
}

pub fn run(host: &Host, mut sources: Sources) -> Result<()> {
    let events = host.events();
    check_etcd_flags(&mut sources)?;
    check_manifests(host, &mut sources);
    let kinds = match sources.validate_all() {
        Ok(loaded) => loaded.accept(events),
        Err(problems) => {
            events.result(&Validation { kinds: Vec::new(), problems: problems.shown().to_vec() });
            return Err(problems.into());
        }
    };
    warn_of_addons(host, &sources);
    warn_of_published_tokens(host, &sources);
    let kinds = kinds.iter().map(|kind| kind.name()).collect();
    events.result(&Validation { kinds, problems: Vec::new() });
    Ok(())
}

/// Those that are here. Others may be put beside the file on its way to the node.
fn check_manifests(host: &Host, sources: &mut Sources) {
    let listed = sources.cluster().ok().and_then(|it| it.value.addons).unwrap_or_default();
    for (index, addon) in listed.iter().enumerate() {
        if matches!(addon.source(), Some(AddonSource::Manifests(paths)) if paths.iter().all(|it| host.exists(it)))
            && let Err(error) = addons::Source::load_all(host, [addon], None)
        {
            sources.refuse(Kind::Cluster, &format!("addons[{index}]"), format!("{error:#}"));
        }
    }
}

fn warn_of_addons(host: &Host, sources: &Sources) {
    let Some(loaded) = sources.cluster().ok().filter(|_| sources.has(Kind::Cluster)) else {
        return;
    };
    addons::warn_if_not_chosen(host.events(), &loaded.value);
    for addon in loaded.value.addons.iter().flatten() {
        if let Err(error) = addons::Source::load_all(host, [addon], None) {
            host.events().warn("configuration", format!("{error:#}\ninit would refuse that."));
        }
    }
}

fn warn_of_published_tokens(host: &Host, sources: &Sources) {
    let tokens =
        sources.init().map(|loaded| loaded.value.init.bootstrap_tokens).unwrap_or_default();
    if tokens.iter().filter_map(|it| it.token.as_ref()).any(Token::is_published) {
        host.events().warn(
            "configuration",
            "a token is from Kubernetes' documentation, so anyone could join with it.\n\
            init refuses that, unless `ignorePreflightErrors` has BootstrapToken.",
        );
    }
}

/// Without a version in the file, only the node tells which etcd it is to be.
fn check_etcd_flags(sources: &mut Sources) -> Result<()> {
    let fields = ["kubernetesVersion", "etcd.local.imageTag"];
    let has_version = fields.iter().any(|field| sources.get(Kind::Cluster, field).is_some());
    let cluster = sources.cluster().ok().map(|loaded| loaded.value);
    let Some(cluster) = cluster.filter(|it| has_version && it.etcd.local().is_some()) else {
        return Ok(());
    };
    let manifest =
        static_pods::render(Component::Etcd, &cluster, &Default::default(), &Default::default())?;
    if let Err(failure) = static_pods::check_etcd_flags(&manifest) {
        sources.refuse(Kind::Cluster, "etcd.local.extraArgs", failure);
    }
    Ok(())
}
