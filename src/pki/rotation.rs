//! Replacing a CA, or the key that signs service account tokens.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use derive_more::Display;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::bundle::{self, Succession};
use super::ca::Ca;
use super::files::{SERVICE_ACCOUNT_KEY, SERVICE_ACCOUNT_PUBLIC_KEY, first_of};
use super::key::PrivateKey;
use super::profile::Profile;
use super::{Authority, Certificate, KubeconfigFile, Pki};
use crate::config::{Duration, KeyAlgorithm};
use crate::io::host::{FileMode, PlannedFile, paths};
use crate::report::error::{Code, Failure};

/// A key that signs what others trust. Each is named as its phase of `init`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum Signer {
    Ca,
    EtcdCa,
    FrontProxyCa,
    Sa,
}

impl Signer {
    pub const ALL: [Self; 4] = [Self::Ca, Self::EtcdCa, Self::FrontProxyCa, Self::Sa];

    pub fn authority(self) -> Option<Authority> {
        match self {
            Self::Ca => Some(Authority::Cluster),
            Self::EtcdCa => Some(Authority::Etcd),
            Self::FrontProxyCa => Some(Authority::FrontProxy),
            Self::Sa => None,
        }
    }

    /// The file of what is trusted, and that of the key.
    pub fn files(self, directory: &Path) -> (PathBuf, PathBuf) {
        match self.authority().map(|it| it.paths(directory)) {
            Some(paths) => (paths.certificate, paths.key),
            None => {
                (directory.join(SERVICE_ACCOUNT_PUBLIC_KEY), directory.join(SERVICE_ACCOUNT_KEY))
            }
        }
    }
}

impl FromStr for Signer {
    type Err = Failure;

    fn from_str(name: &str) -> Result<Self, Failure> {
        let unknown = || {
            Failure::new(
                Code::Usage,
                format!("{name:?} is none of ca, etcd-ca, front-proxy-ca and sa"),
            )
        };
        Self::ALL.into_iter().find(|it| it.to_string() == name).ok_or_else(unknown)
    }
}

impl Pki<'_> {
    /// The public half of what signs now. Fails if that is not ours to replace.
    pub fn public_half(&self, signer: Signer) -> Result<String> {
        let (public, private) = signer.files(self.directory());
        let refuse = |why: String| {
            Failure::new(Code::Preflight, format!("{signer} cannot be rotated: {why}"))
                .next_step("leave it out with --only, and replace it as \"An external CA\" in docs/certificates.md describes")
        };
        let key = self
            .read_key(&private)?
            .ok_or_else(|| refuse(format!("there is no {}", private.display())))?;
        let bundle = self.host.require(&public)?;
        if let Some(authority) = signer.authority() {
            self.authority(authority)?;
            let own = first_of(&public, &bundle)?;
            if !own.is_signed_by(&own) {
                bail!(refuse(
                    "another CA has issued it, and the new one would be self-signed".to_owned()
                ));
            }
        }
        let mut blocks = bundle::blocks(&bundle).into_iter().map(|it| bundle::encode(&[it]));
        let own = blocks.find(|it| key.has_public_half_in(it.as_bytes()));
        own.with_context(|| format!("{} is not the key of {}", private.display(), public.display()))
    }

    /// A new key and its public half, both PEM.
    pub async fn make_successor(&self, signer: Signer) -> Result<(Vec<u8>, String)> {
        let (key, validity) =
            (self.keys.take().await?, self.cluster.ca_certificate_validity_period);
        let public = match signer.authority() {
            Some(authority) => {
                Ca::self_signed(&authority.profile(), &key, Timestamp::now(), validity)?
            }
            None => key.public_pem(),
        };
        Ok((key.pem().to_owned(), public))
    }

    /// This node's certificates and its components' kubeconfigs, with new keys and as the new CA signs
    /// them. Those that it has signed already are left out, and so is the kubelet's.
    pub async fn reissue_under(
        &self,
        authority: Authority,
        new: &str,
        key: &[u8],
    ) -> Result<Vec<PlannedFile>> {
        let (ca, mut files) = (ca_of(new, key)?, Vec::new());
        let reissue = async |old: Option<Certificate>| {
            let Some(old) = old.filter(|it| !it.is_signed_by_one_of(new.as_bytes())) else {
                return anyhow::Ok(None);
            };
            let key = self.keys.take().await?;
            Ok(Some((
                self.issue(&ca, &old.profile, &key)?,
                String::from_utf8(key.pem().to_owned())?,
            )))
        };
        for paths in authority.leaves().map(|leaf| leaf.paths(self.directory())) {
            if let Some((certificate, key)) =
                reissue(self.certificate_in(&paths.certificate)?).await?
            {
                files.push(PlannedFile::new(paths.key, key, FileMode::Private));
                files.push(PlannedFile::new(paths.certificate, certificate, FileMode::Public));
            }
        }
        let is_due =
            |it: &KubeconfigFile| authority == Authority::Cluster && *it != KubeconfigFile::Kubelet;
        for path in
            KubeconfigFile::ALL.into_iter().filter(is_due).map(|it| it.path(paths::KUBERNETES))
        {
            let reissued = reissue(self.certificate_in_kubeconfig(&path)?).await?;
            if let Some(((certificate, key), mut kubeconfig)) =
                reissued.zip(self.host.kubeconfig_as_written(&path)?)
            {
                kubeconfig.replace_client_certificate(certificate.as_bytes(), key.as_bytes());
                files.push(PlannedFile::new(path, kubeconfig.to_yaml()?, FileMode::Private));
            }
        }
        Ok(files)
    }
}

/// A short-lived client certificate and its key, to find out whether a server trusts this CA.
pub fn probe_identity(ca: &str, key: &[u8]) -> Result<(Vec<u8>, Vec<u8>)> {
    let own = PrivateKey::generate(KeyAlgorithm::EcdsaP256)?;
    let profile = Profile::client("kubestrap:probe", None);
    let certificate =
        ca_of(ca, key)?.issue(&profile, &own, Timestamp::now(), Duration::from_mins(10))?;
    Ok((certificate.into_bytes(), own.pem().to_owned()))
}

/// How an API server names this public key among those that it accepts tokens of.
pub fn key_id(public: &str) -> String {
    let der =
        bundle::blocks(public.as_bytes()).pop().map(pem::Pem::into_contents).unwrap_or_default();
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(der))
}

impl Succession {
    /// Whether the first certificate in `pem` is the new CA's work.
    pub fn has_signed(&self, pem: &[u8]) -> bool {
        Certificate::parse_bundle(pem)
            .is_ok_and(|chain| chain[0].is_signed_by_one_of(self.new.as_bytes()))
    }
}

fn ca_of(certificate: &str, key: &[u8]) -> Result<Ca> {
    Ca::new(
        "the rotated CA".into(),
        certificate.into(),
        Some(PrivateKey::parse(key)?),
        Timestamp::now(),
    )
}
