//! The `kubeadm-certs` Secret. A token that is good for nothing else owns it, so Kubernetes
//! deletes it when that token expires.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::{ENCRYPTION_NAME, EXTERNAL_ETCD_NAMES, SharedFile, UPLOAD_COMMAND, cipher, files};
use crate::cluster::rbac;
use crate::cluster::tokens::{self, StoredToken};
use crate::config::{BootstrapToken, CertificateKey, ClusterConfiguration, Duration};
use crate::io::host::Host;
use crate::io::kube::{Cluster, SYSTEM, meta, status_of};
use crate::report::error::{Code, Failure};

const SECRET: &str = "kubeadm-certs";
const ROLE: &str = "kubeadm:kubeadm-certs";
const LIFETIME: Duration = Duration::from_hours(2);

/// Replaces any earlier upload, and starts its lifetime afresh.
pub async fn upload(
    host: &Host,
    api: &Cluster,
    cluster: &ClusterConfiguration,
    key: &CertificateKey,
) -> Result<()> {
    let mut data = BTreeMap::new();
    // kubeadm wants every name there, and takes an empty value for a file that does not exist.
    if cluster.etcd.external().is_some() {
        data.extend(EXTERNAL_ETCD_NAMES.map(|name| (name.to_owned(), ByteString::default())));
    }
    for file in files(cluster) {
        let content =
            if file.is_required { Some(host.require(&file.path)?) } else { host.read(&file.path)? };
        let sealed = content.map(|content| cipher::seal(key, content)).transpose()?;
        data.insert(file.name, ByteString(sealed.unwrap_or_default()));
    }
    let joiners = vec![rbac::group(rbac::NODE_TOKEN_GROUP)];
    rbac::grant(api, rbac::reader(SYSTEM, ROLE, "secrets", SECRET, joiners)).await?;
    let mut metadata = meta(SYSTEM, SECRET);
    metadata.owner_references = Some(vec![create_owner(api).await?]);
    api.ensure(&Secret { metadata, data: Some(data), ..Secret::default() }).await.map(drop)
}

pub async fn withdraw(api: &Cluster) -> Result<()> {
    api.delete::<Secret>(SYSTEM, SECRET).await.map(drop)
}

async fn create_owner(api: &Cluster) -> Result<OwnerReference> {
    let request = BootstrapToken {
        description: format!("Its expiry deletes the Secret {SECRET}"),
        ttl: Some(LIFETIME),
        usages: Vec::new(),
        groups: Vec::new(),
        ..BootstrapToken::default()
    };
    let name = tokens::secret_name(tokens::create(api, &request).await?.token.id());
    let secret = api.get::<Secret>(SYSTEM, &name).await?;
    let secret = secret.with_context(|| format!("the Secret {name} is gone already"))?;
    Ok(OwnerReference {
        api_version: "v1".to_owned(),
        kind: "Secret".to_owned(),
        name,
        uid: secret.metadata.uid.unwrap_or_default(),
        controller: Some(true),
        block_owner_deletion: Some(true),
    })
}

/// Whether the cluster holds this node's files under `key`, and their time is not up.
pub async fn is_current(
    host: &Host,
    api: &Cluster,
    cluster: &ClusterConfiguration,
    key: &CertificateKey,
) -> Result<bool> {
    let Some(secret) = api.get::<Secret>(SYSTEM, SECRET).await? else { return Ok(false) };
    let Some(owner) = secret.metadata.owner_references.iter().flatten().next() else {
        return Ok(false);
    };
    let owner = api.get::<Secret>(SYSTEM, &owner.name).await?;
    let owner = owner.and_then(|owner| StoredToken::from_secret(&owner).ok());
    let Ok(uploaded) = open(&secret, cluster, key) else { return Ok(false) };
    for file in files(cluster) {
        let content = uploaded.iter().find(|(other, _)| other.name == file.name);
        if host.read(&file.path)?.as_ref() != content.map(|(_, content)| content) {
            return Ok(false);
        }
    }
    Ok(owner.is_some_and(|owner| !owner.has_expired(Timestamp::now())))
}

/// The uploaded files with their content. Nothing is written.
pub async fn download(
    api: &Cluster,
    cluster: &ClusterConfiguration,
    key: &CertificateKey,
) -> Result<Vec<(SharedFile, Vec<u8>)>> {
    let fault = match api.get::<Secret>(SYSTEM, SECRET).await {
        Ok(Some(secret)) => return open(&secret, cluster, key),
        Ok(None) => "the uploaded certificates have expired: they are kept for two hours",
        // The Role that allows reading the Secret comes with the first upload.
        Err(error) if status_of(&error) == Some(403) => {
            "no certificates were uploaded to this cluster, or this token may not read them"
        }
        Err(error) => return Err(error),
    };
    bail!(upload_again(format!("{fault} (Secret {SYSTEM}/{SECRET})")))
}

fn open(
    secret: &Secret,
    cluster: &ClusterConfiguration,
    key: &CertificateKey,
) -> Result<Vec<(SharedFile, Vec<u8>)>> {
    let mut opened = Vec::new();
    for file in files(cluster) {
        let sealed = secret.data.as_ref().and_then(|data| data.get(&file.name));
        let Some(ByteString(sealed)) = sealed.filter(|sealed| !sealed.0.is_empty()) else {
            continue;
        };
        let Some(content) = cipher::open(key, sealed) else {
            bail!(upload_again(format!(
                "the certificate key does not open the Secret {SYSTEM}/{SECRET}: \
                 it is mistyped, or a later upload has another"
            )));
        };
        if file.name != ENCRYPTION_NAME && pem::parse(&content).is_err() {
            bail!(upload_again(format!(
                "{} in the Secret {SYSTEM}/{SECRET} is not PEM",
                file.name
            )));
        }
        opened.push((file, content));
    }
    Ok(opened)
}

fn upload_again(message: String) -> Failure {
    Failure::new(Code::Preflight, message).next_step(format!(
        "run `{UPLOAD_COMMAND}` on a control-plane node, and pass the key that it prints as --certificate-key"
    ))
}
