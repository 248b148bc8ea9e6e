//! What a join takes from the node itself, and the input of its phases.

use anyhow::Result;

use super::Join;
use crate::components::patches::Patches;
use crate::config::{JoinConfiguration, Kind, Sources};
use crate::io::host::{Host, paths};
use crate::node::record::Record;
use crate::node::{self, settings};
use crate::phases::Setup;
use crate::pki::KeyPool;
use crate::rollout::Backup;

/// What the node's files say about this join.
pub struct JoinState {
    setup: Setup,
    is_single_phase: bool,
    /// Some of kubeadm's phases have no --control-plane, so there the node's files tell the role.
    pub implies_control_plane: bool,
}

impl JoinState {
    pub fn of(host: &Host, is_single_phase: bool) -> Result<Self> {
        let implies_control_plane = is_single_phase && node::is_control_plane(host);
        Ok(Self { setup: Setup::of_join(host)?, is_single_phase, implies_control_plane })
    }

    /// An unfinished join starts from what it is given now: what it had before may be the mistake.
    fn keeps_settings(&self) -> bool {
        self.is_single_phase || self.setup == Setup::Finished
    }

    pub fn add_settings(&self, host: &Host, sources: &mut Sources) -> Result<()> {
        if self.keeps_settings() {
            settings::add_api_endpoint(sources, host, Kind::Join, "controlPlane.localAPIEndpoint")?;
            settings::add_kubelet_args(sources, host, Kind::Join)?;
            settings::add_registration(sources, host, Kind::Join)?;
        }
        settings::detect_registration(sources, host, Kind::Join)
    }

    /// Whether the node can reach the cluster without discovery.
    pub fn has_credentials(&self, host: &Host, is_control_plane: bool) -> bool {
        is_control_plane && host.exists(paths::ADMIN_KUBECONFIG)
            || self.is_single_phase && node::has_joined(host)
    }

    pub fn input(&self, host: &Host, config: JoinConfiguration, sources: &Sources) -> Result<Join> {
        let patches = match &config.patches.directory {
            None if self.keeps_settings() => Record::load(host)?.patches,
            directory => Patches::load(host, directory.as_deref())?,
        };
        Ok(Join {
            config,
            setup: self.setup,
            patches,
            discovery_timeout_was_set: sources.get(Kind::Join, "timeouts.discovery").is_some(),
            keys: KeyPool::new(Default::default()),
            backup: Backup::for_phase(),
            access: Default::default(),
            settings: Default::default(),
        })
    }
}
