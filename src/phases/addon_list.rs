//! `addon list`.

use std::path::Path;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::addon_status::{AddonStatus, Inspection};
use crate::cluster::addons::Source;
use crate::cluster::live_config::LiveConfig;
use crate::config::{Addon, Timeouts};
use crate::io::host::Host;
use crate::node;
use crate::node::record::Record;
use crate::report::error::{Code, Failure};
use crate::report::result::CommandResult;
use crate::report::table::table;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AddonList {
    /// The listed ones come first, in their order.
    pub addons: Vec<AddonStatus>,
}

/// `listed` is a file's list, to go by in place of the stored one.
pub async fn observe(
    host: &Host,
    kubeconfig: Option<&Path>,
    listed: Option<&[Addon]>,
) -> Result<AddonList> {
    if kubeconfig.is_none() {
        node::require_control_plane(
            host,
            "run this as root on one, or pass --kubeconfig, or --config with an Inventory",
        )?;
    }
    let sources = Source::load_all(host, listed.unwrap_or_default(), None)?;
    let LiveConfig { cluster, config, .. } =
        LiveConfig::ask(host, kubeconfig, &Timeouts::default()).await?;
    let (patches, file) =
        (Record::load(host)?.patches, listed.map(|addons| (addons, &sources[..])));
    Ok(AddonList {
        addons: Inspection { cluster: &cluster, config: &config, patches: &patches, file }
            .all()
            .await?,
    })
}

impl AddonList {
    pub fn require_no_drift(&self) -> Result<()> {
        if self.addons.iter().any(|it| has_drift(it) || it.listed != it.installed) {
            bail!(Failure::new(Code::Unhealthy, "there is drift, as shown").next_step(
                "run `kubestrap reconfigure` or `kubestrap apply` with the cluster's file"
            ));
        }
        Ok(())
    }
}

fn has_drift(addon: &AddonStatus) -> bool {
    !addon.missing.is_empty() || addon.drift.as_ref().is_some_and(|it| !it.is_empty())
}

impl CommandResult for AddonList {
    fn text(&self) -> Option<String> {
        let mut text = table(
            ["NAME", "KIND", "LISTED", "INSTALLED", "VERSION", "HEALTH", "DRIFT"],
            self.addons.iter().map(row),
        );
        for AddonStatus { name, problem, missing, drift, .. } in &self.addons {
            let gone = missing.iter().map(|id| format!("{id} is gone"));
            for line in problem.iter().cloned().chain(gone).chain(drift.iter().flatten().cloned()) {
                text += &format!("\n{name}: {line}");
            }
        }
        Some(text)
    }
}

fn row(addon: &AddonStatus) -> [String; 7] {
    let answer = |is_so: bool| Some(if is_so { "yes" } else { "no" }.to_owned());
    let drift = match (&addon.drift, addon.health) {
        (_, None) => None,
        _ if has_drift(addon) => Some("yes"),
        (Some(_), _) => Some("none"),
        (None, _) => Some("unknown"),
    };
    let cells = [
        Some(addon.name.clone()),
        Some(addon.kind.to_string()),
        answer(addon.listed),
        answer(addon.installed),
        addon.version.clone(),
        addon.health.map(|it| it.to_string()),
        drift.map(String::from),
    ];
    cells.map(|cell| cell.unwrap_or("-".to_owned()))
}
