//! From init's configuration to the input of its phases.

use anyhow::Result;

use super::addon::phase_of;
use super::{Init, Options, repeat};
use crate::cluster::addons::manifests;
use crate::components::patches::Patches;
use crate::config::{Addon, InitConfig};
use crate::io::host::Host;
use crate::node::record::Record;
use crate::phases::Stage;
use crate::pki::KeyPool;
use crate::rollout::Backup;
use crate::workflow::Selection;

/// Reads the patches and the addons' manifests, and refuses to repeat an init with other settings.
/// `file` is the configuration file, if all of the cluster's settings come from it.
pub async fn prepare(
    host: &Host,
    selection: &Selection,
    mut config: InitConfig,
    options: Options,
    stage: Stage,
    file: Option<&str>,
) -> Result<Init> {
    let reader = Host::ignore_unreadable(host.events());
    if let Some(addons) = &mut config.cluster.addons {
        addons.retain(|addon| !selection.skips(&phase_of(addon)));
    }
    let patches = match &config.init.patches.directory {
        None if !selection.is_whole() => Record::load(&reader)?.patches,
        directory => Patches::load(host, directory.as_deref())?,
    };
    let mut loaded = Vec::new();
    for addon in config.cluster.addons.iter().flatten() {
        if matches!(addon, Addon::Manifests { .. }) && selection.runs(&phase_of(addon)) {
            loaded.push(manifests::load(host, addon)?);
        }
    }
    let mut init = Init {
        keys: KeyPool::new(config.cluster.key_algorithm()),
        config,
        options,
        stage,
        patches,
        manifests: loaded,
        backup: Backup::for_phase(),
        join_token: Default::default(),
        certificate_key: Default::default(),
        cluster: Default::default(),
    };
    if selection.is_whole() {
        (init.stage, init.options.config_source) = repeat::check(&reader, &init, file).await?;
    }
    Ok(init)
}
