//! Keeping the names in serving certificates in line with the configuration.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use anyhow::{Context, Result, bail};

use super::files::must_be_supplied;
use super::profile::{AltName, Profile};
use super::{Leaf, Pki, Renewal};
use crate::config::{ApiEndpoint, ClusterConfiguration};
use crate::io::host::{FileMode, PlannedFile};

pub struct NameChange {
    pub leaf: Leaf,
    added: BTreeSet<AltName>,
    dropped: BTreeSet<AltName>,
    next: Profile,
}

impl Pki<'_> {
    /// A name is dropped only if one of the `earlier` configurations asked for it. Any other was put
    /// there by hand, and clients may rely on it.
    pub fn name_changes(
        &self,
        node: &str,
        local: &ApiEndpoint,
        earlier: &[ClusterConfiguration],
    ) -> Result<Vec<NameChange>> {
        let mut changes = Vec::new();
        let serving = [Leaf::ApiServer, Leaf::EtcdServer, Leaf::EtcdPeer];
        for leaf in serving.into_iter().filter(|leaf| leaf.authority().is_used_by(self.cluster)) {
            let Some(live) = self.certificate_in(&leaf.paths(self.directory()).certificate)? else {
                continue;
            };
            let names_in =
                |config: &ClusterConfiguration| leaf.profile(config, node, local).alt_names;
            let (has, wanted) = (&live.profile.alt_names, names_in(self.cluster));
            let retired = &earlier.iter().flat_map(names_in).collect::<BTreeSet<_>>() - &wanted;
            let dropped = has & &retired;
            let staying = Profile { alt_names: has - &dropped, ..Profile::default() };
            let mut added: BTreeSet<_> =
                wanted.into_iter().filter(|it| !staying.covers(it)).collect();
            // An operator's CA may have its own rules for the names that every cluster has.
            if self.is_external(leaf.authority()) {
                let networking = self.cluster.networking.clone();
                let plain = ClusterConfiguration { networking, ..Default::default() };
                added = &added - &names_in(&plain);
            }
            if !(added.is_empty() && dropped.is_empty()) {
                let next = Profile { alt_names: &(has | &added) - &dropped, ..live.profile };
                changes.push(NameChange { leaf, added, dropped, next });
            }
        }
        Ok(changes)
    }

    /// For a node that moves. For as long as the host has `old`, clients may call it, and etcd's
    /// connections to its peers, who check that, may come from it.
    pub fn reissue_for_address(
        &self,
        old: IpAddr,
        new: IpAddr,
        has_both: bool,
    ) -> Result<Vec<PlannedFile>> {
        let mut files = Vec::new();
        for leaf in [Leaf::ApiServer, Leaf::EtcdServer, Leaf::EtcdPeer] {
            let Some(live) = self.certificate_in(&leaf.paths(self.directory()).certificate)? else {
                continue;
            };
            let has = &live.profile.alt_names;
            let stays = has_both && leaf != Leaf::EtcdServer;
            let added = &BTreeSet::from([AltName::Ip(new)]) - has;
            // An external CA's certificate that has the new address is good as it is.
            let is_dropped = !(stays || added.is_empty() && self.is_external(leaf.authority()));
            let dropped = has & &BTreeSet::from_iter(is_dropped.then_some(AltName::Ip(old)));
            if !(added.is_empty() && dropped.is_empty()) {
                let next = Profile { alt_names: &(has | &added) - &dropped, ..live.profile };
                let change = NameChange { leaf, added, dropped, next };
                self.require_signer(&change)?;
                files.extend(self.reissue(&change)?.files);
            }
        }
        Ok(files)
    }

    pub fn require_signer(&self, change: &NameChange) -> Result<()> {
        let ca = self.authority(change.leaf.authority())?;
        if ca.is_external() {
            let file = change.leaf.paths(self.directory()).certificate;
            bail!(must_be_supplied(&ca, &file, &format!("needs other names ({change})")));
        }
        Ok(())
    }

    /// The key stays, so that a server which reloads the files never finds half a pair.
    pub fn reissue(&self, change: &NameChange) -> Result<Renewal> {
        let paths = change.leaf.paths(self.directory());
        let key = self
            .read_key(&paths.key)?
            .with_context(|| format!("{} is missing", paths.key.display()))?;
        let pem = self.issue(&self.authority(change.leaf.authority())?, &change.next, &key)?;
        Ok(Renewal {
            summary: format!("reissued {}: {change}", paths.certificate.display()),
            files: vec![PlannedFile::new(paths.certificate, pem, FileMode::Public)],
        })
    }
}

impl fmt::Display for NameChange {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let added = self.added.iter().map(|name| format!("+{name}"));
        let all: Vec<_> = added.chain(self.dropped.iter().map(|name| format!("-{name}"))).collect();
        out.write_str(&all.join(" "))
    }
}
