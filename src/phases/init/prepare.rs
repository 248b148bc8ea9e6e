//! From init's configuration to the input of its phases.

use anyhow::{Result, bail};

use super::addon::phase_of;
use super::{Init, Options, repeat};
use crate::cluster::addons::Source;
use crate::components::patches::Patches;
use crate::config::{Addon, InitConfig, nearest};
use crate::io::host::Host;
use crate::node::record::Record;
use crate::phases::Setup;
use crate::pki::KeyPool;
use crate::report::error::{Code, Failure};
use crate::rollout::Backup;
use crate::workflow::Selection;

/// Reads the patches and the addons' manifests, and refuses to repeat an init with other settings.
/// `file` is the configuration file, if all of the cluster's settings come from it.
pub async fn prepare(
    host: &Host,
    selection: &Selection,
    mut config: InitConfig,
    options: Options,
    setup: Setup,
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
    let addons = Source::load_all(host, chosen_addons(&config, selection, &options)?, None)?;
    let mut init = Init {
        keys: KeyPool::new(config.cluster.key_algorithm()),
        config,
        options,
        setup,
        patches,
        addons,
        backup: Backup::for_phase(),
        join_token: Default::default(),
        certificate_key: Default::default(),
        cluster: Default::default(),
    };
    if selection.is_whole() {
        (init.setup, init.options.config_source) = repeat::check(&reader, &init, file).await?;
    }
    if selection.is_whole() && !init.is_finished() {
        // A missing helm or a faulty chart must show before the first phase, not in the last.
        Source::images(&init.addons, &init.config.cluster.kubernetes_version).await?;
    }
    Ok(init)
}

fn chosen_addons<'a>(
    config: &'a InitConfig,
    selection: &Selection,
    options: &Options,
) -> Result<Vec<&'a Addon>> {
    let mut addons: Vec<_> = config.cluster.addons.iter().flatten().collect();
    addons.retain(|addon| addon.source().is_some() && selection.runs(&phase_of(addon)));
    if let Some(name) = &options.only_addon {
        let known = addons.iter().map(|it| it.name()).chain(Addon::BUILT_IN);
        let hint = nearest(name, known).map(|meant| format!("; did you mean `{meant}`?"));
        addons.retain(|addon| addon.name() == name);
        if addons.is_empty() {
            let message =
                format!("the configuration lists no addon {name:?}{}", hint.unwrap_or_default());
            bail!(
                Failure::new(Code::Usage, message)
                    .next_step("pass --config with the file that has it under `addons`")
            );
        }
    }
    if let Some(addon) = addons.iter().find(|it| !it.has_content()) {
        let message = format!(
            "addon {addon} lists no manifests and no chart, which only keeps one that is installed"
        );
        bail!(Failure::new(Code::InvalidConfiguration, message));
    }
    Ok(addons)
}
