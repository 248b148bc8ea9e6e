//! Moving the Secrets to a new key: every API server reads with it, then writes with it, and only
//! once nothing in etcd needs the old ones are those dropped.

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::local_node::{Change, LocalNode};
use crate::cluster::encryption::document::{self, KeyUse};
use crate::cluster::encryption::{self, Keys, StoredSecrets, retired};
use crate::cluster::operation::{Procedure, Request, Stage};
use crate::cluster::stored_config;
use crate::components::static_pods::{self, Component, ENCRYPTION_FLAG};
use crate::config::{ClusterConfiguration, yaml};
use crate::etcd::{self, Etcd};
use crate::io::host::{FileMode, Host};
use crate::node::record::{Record, Settings};
use crate::node::settings;
use crate::report::error::{Code, Failure};
use crate::rollout::Rollout;

const KEY_FILE: &str = "encryption.key";

/// With the fingerprint of the keys in use.
pub async fn draft(node: &LocalNode, request: &Request) -> Result<Option<(Procedure, String)>> {
    let (host, manifest) = (&node.host, node.manifest(Component::ApiServer)?);
    let present = encryption::document_of(host, &manifest)?;
    let (keys, counts) = (
        Keys::of(&present).for_resource("secrets"),
        StoredSecrets::of_this_control_plane(host)?.count().await?,
    );
    document::with_key(&present, ("", ""), KeyUse::Reads)?;
    encryption::require_own_keys(host, &manifest).await?;
    require_own_flag(node, &manifest)?;
    let is_done =
        node.cluster.has_managed_encryption() && !keys[0].is_identity() && !counts.contains_key("");
    match request {
        Request::Encrypt if is_done => return Ok(None),
        Request::RotateKey if keys.iter().all(|it| it.is_identity()) => {
            bail!(
                Failure::new(
                    Code::Preflight,
                    "Secrets are not encrypted, so there is no key to rotate"
                )
                .next_step("run `kubestrap secrets encrypt`")
            )
        }
        _ => {}
    }
    Ok(Some((
        Procedure::Encryption { key: document::new_key_name() },
        json!(Keys::of(&present)).to_string(),
    )))
}

/// Refuses a node on which the next upgrade would not keep the flag, or whose file is someone else's.
fn require_own_flag(LocalNode { host, cluster, .. }: &LocalNode, manifest: &Value) -> Result<()> {
    let (mut next, file) = (cluster.clone(), cluster.encryption_file());
    next.use_managed_encryption();
    let rendered = static_pods::render(
        Component::ApiServer,
        &next,
        &Default::default(),
        &Record::load(host)?.patches,
    )?;
    if static_pods::encryption_config(&rendered).as_ref() != Some(&file) {
        let message = format!(
            "a patch or a volume would keep the API server from reading {}",
            file.display()
        );
        bail!(Failure::new(Code::Preflight, message).next_step(format!(
            "move --{ENCRYPTION_FLAG} from the patch to extraArgs, with `kubestrap reconfigure`"
        )));
    }
    if host.exists(&file) && static_pods::encryption_config(manifest).as_ref() != Some(&file) {
        let message = format!("{} exists, and the API server does not use it", file.display());
        bail!(
            Failure::new(Code::Preflight, message).next_step("move it away; it is not overwritten")
        );
    }
    Ok(())
}

pub fn notes(node: &LocalNode) -> Result<Vec<String>> {
    let (own, in_use) = (
        node.cluster.encryption_file(),
        static_pods::encryption_config(&node.manifest(Component::ApiServer)?),
    );
    let mut notes = vec![format!(
        "Without {}, no Secret can be read. `kubestrap etcd snapshot` saves it.",
        own.display()
    )];
    match in_use {
        None => notes.push("Older snapshots, and etcd's log on disk, keep the Secrets in plain text.".to_owned()),
        Some(theirs) if theirs != own => notes.push(format!(
            "The keys of {} are taken over, and that file stays as it is. Take --{ENCRYPTION_FLAG} out of your configuration file afterwards.",
            theirs.display()
        )),
        Some(_) => {}
    }
    Ok(notes)
}

pub fn make_key() -> Result<Vec<(String, Vec<u8>)>> {
    Ok(vec![(KEY_FILE.to_owned(), document::new_secret()?.into_bytes())])
}

pub async fn run(node: &LocalNode, rollout: &Rollout, key: &str, stage: Stage) -> Result<()> {
    let (stored, prefix) =
        (StoredSecrets::of_this_control_plane(&node.host)?, document::prefix_of(key));
    match stage {
        Stage::Read => {
            restart_with(node, rollout, key, KeyUse::Reads).await?;
            settings::edit_recorded(&node.host, ClusterConfiguration::use_managed_encryption)
        }
        Stage::Store => {
            stored_config::amend(&node.api, ClusterConfiguration::use_managed_encryption).await
        }
        Stage::Write => {
            restart_with(node, rollout, key, KeyUse::Writes).await?;
            stored.require_writer(&node.api, &prefix).await
        }
        Stage::Rewrite => {
            let count = stored.rewrite(&node.api, &prefix).await?;
            stored.require_only(&prefix).await?;
            node.host
                .events()
                .step(format!("rewrote {count} Secrets; all in etcd have the new key"));
            // An external etcd may serve others too. The API server compacts it within ten minutes.
            if stored.etcd.is_stacked() { stored.etcd.compact(&node.host).await } else { Ok(()) }
        }
        Stage::Drop => {
            stored.require_only(&prefix).await?;
            retired::keep(&node.host, &node.cluster.encryption_file(), key)?;
            wipe_free_pages(&node.host).await?;
            restart_with(node, rollout, key, KeyUse::Alone).await?;
            let count = node.api.list_as("", &[], drop::<Secret>).await?.len();
            node.host.events().step(format!("this API server reads all {count} Secrets"));
            Ok(())
        }
        other => bail!("encrypting has no stage {other}"),
    }
}

/// The file is written first, so that the guard before the restart judges the real one. An API server
/// that starts by chance in between comes to no harm, since the cluster is at this stage.
async fn restart_with(
    node: &LocalNode,
    rollout: &Rollout,
    key: &str,
    key_use: KeyUse,
) -> Result<()> {
    let (host, file, component) =
        (&node.host, node.cluster.encryption_file(), Component::ApiServer);
    let (mut manifest, secret) =
        (node.manifest(component)?, String::from_utf8(node.key_directory().read(KEY_FILE)?)?);
    let next =
        document::with_key(&encryption::document_of(host, &manifest)?, (key, &secret), key_use)?;
    host.write(&file, yaml::to_string(&next)?, FileMode::Private)?;

    let mut on_commit = Settings::default();
    on_commit.manifests.extend(Record::load(host)?.manifests.remove_entry(component.name()));
    for manifest in on_commit.manifests.values_mut().chain([&mut manifest]) {
        static_pods::set_flag(manifest, ENCRYPTION_FLAG, &file.to_string_lossy());
    }
    let (components, manifests) = (vec![component], [(component, manifest)].into());
    node.apply(
        rollout,
        Change { written: vec![file], components, manifests, on_commit, ..Change::default() },
    )
    .await?;
    encryption::announce_keys(host).await
}

/// The pages that etcd has freed still have the old values, and a snapshot would copy them.
async fn wipe_free_pages(host: &Host) -> Result<()> {
    let Some(etcd) = Etcd::on_this_node(host)? else { return Ok(()) };
    // The member does not answer meanwhile.
    let membership = etcd.observe_until_it_may_stop(host.events()).await?;
    membership.may(etcd::Request::Stop).require(etcd::RECOVER_MEMBER)?;
    etcd.defragment_own_member(host).await
}
