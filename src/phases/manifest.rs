//! Writing one static Pod manifest, for the phases of init and join.

use anyhow::Result;
use serde_json::Value;

use crate::cluster::encryption;
use crate::components::static_pods::{self, Component, NodeFacts};
use crate::config::ClusterConfiguration;
use crate::io::host::Host;
use crate::node::record::Record;
use crate::rollout::{Backup, manifests};

pub struct Manifest {
    component: Component,
    /// From the configuration and the patches alone.
    rendered: Value,
    /// `None` if the one that is there means the same.
    next: Option<Value>,
}

impl Manifest {
    /// For a node that is being set up, whose files are nobody's work yet.
    pub fn new(host: &Host, component: Component, mut rendered: Value) -> Self {
        static_pods::mount_audit_log(&mut rendered).inspect(|note| host.events().note(note));
        Self { component, next: Some(rendered.clone()), rendered }
    }

    /// For a node that is in use. Its hand edits stay, and the old file is saved in `backup`.
    pub async fn over_live(
        host: &Host,
        component: Component,
        cluster: &ClusterConfiguration,
        facts: &NodeFacts,
        rendered: Value,
        backup: &Backup,
    ) -> Result<Self> {
        let recorded = Record::load(host)?.manifests.remove(component.name());
        let change = manifests::plan_one(
            host,
            component,
            cluster,
            facts,
            recorded.as_ref(),
            rendered.clone(),
        )?;
        manifests::accept_edits(change.as_slice(), host.events())?;
        let manifest = match &change {
            Some(it) => Self {
                component,
                rendered: it.rendered.clone(),
                next: it.is_needed().then(|| it.next.clone()),
            },
            None => Self::new(host, component, rendered),
        };
        let (Some(next), path) = (&manifest.next, component.manifest_path()) else {
            return Ok(manifest);
        };
        if component == Component::ApiServer {
            encryption::require_readable_data(host, change.as_ref().map(|it| &it.live), next)
                .await?;
        }
        if host.exists(&path) {
            backup.make(host, || backup.save(host, &path))?;
            host.events().done(format!("the old file is in {}", backup.place_of(&path).display()));
        }
        Ok(manifest)
    }

    pub fn note_in(&self, record: &mut Record) {
        record.manifests.insert(self.component.name().to_owned(), self.rendered.clone());
    }

    pub fn write(&self, host: &Host) -> Result<()> {
        let has_changed = match &self.next {
            Some(next) => static_pods::write(host, self.component, next)?,
            None => false,
        };
        let state = if has_changed { "is written" } else { "is already right" };
        host.events().step(format!("{} {state}", self.component.manifest_path().display()));
        Ok(())
    }
}
