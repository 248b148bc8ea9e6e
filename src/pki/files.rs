//! The certificates directory. A key is always written before its certificate, and a key found
//! alone is used, so a run that is killed between the two is finished by the next.

use std::path::Path;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::ca::Ca;
use super::key::PrivateKey;
use super::profile::{Profile, list};
use super::{Authority, Certificate, Leaf, Pki};
use crate::config::ApiEndpoint;
use crate::io::host::FileMode;
use crate::report::error::{Code, Failure};

pub(super) const SERVICE_ACCOUNT_KEY: &str = "sa.key";
pub(super) const SERVICE_ACCOUNT_PUBLIC_KEY: &str = "sa.pub";

impl Pki<'_> {
    pub async fn ensure_authority(&self, authority: Authority) -> Result<()> {
        if self.leaves_to_external_etcd(authority, authority.name()) {
            return Ok(());
        }
        let paths = authority.paths(self.directory());
        let file = paths.certificate.display();
        if let Some(ca) = self.read_authority(authority)? {
            let kind = if ca.is_external() { "external CA" } else { "CA" };
            self.host.events().step(format!("kept the {kind} {file}"));
            return Ok(());
        }
        let mut leaves = authority.leaves().map(|leaf| leaf.paths(self.directory()).certificate);
        if !self.host.exists(&paths.key)
            && let Some(orphan) = leaves.find(|leaf| self.host.exists(leaf))
        {
            let message = format!("{} is there, but not its CA {file}", orphan.display());
            bail!(Failure::new(Code::Failed, message).next_step(
                "put the CA back, or run `kubestrap reset` if that cluster is no longer wanted"
            ));
        }
        let key = self.ensure_key(&paths.key).await?;
        let validity = self.cluster.ca_certificate_validity_period;
        let pem = Ca::self_signed(&authority.profile(), &key, Timestamp::now(), validity)?;
        self.host.write(&paths.certificate, pem, FileMode::Public)?;
        self.host.events().step(format!("created the CA {file}"));
        Ok(())
    }

    pub async fn ensure_leaf(&self, leaf: Leaf, node: &str, local: &ApiEndpoint) -> Result<()> {
        if self.leaves_to_external_etcd(leaf.authority(), leaf.name()) {
            return Ok(());
        }
        let ca = self.authority(leaf.authority())?;
        let mut wanted = leaf.profile(self.cluster, node, local);
        let paths = leaf.paths(self.directory());
        let file = paths.certificate.display();
        let done = match self.host.read(&paths.certificate)? {
            None if ca.is_external() => {
                bail!(must_be_supplied(&ca, &paths.certificate, "is missing"))
            }
            None if wanted.alt_names.is_empty() => format!("issued {file}"),
            None => format!("issued {file} for {}", list(&wanted.alt_names)),
            Some(pem) => {
                let key = self.read_key(&paths.key)?;
                let found = first_of(&paths.certificate, &pem)?;
                wanted = leaf.keeping(&found.profile, wanted, self.cluster);
                match self.fault(&ca, &paths.certificate, &pem, key.as_ref(), &wanted)? {
                    Some(fault) if wanted.alt_names.is_empty() => {
                        format!("reissued {file}: the old one {fault}")
                    }
                    Some(fault) => {
                        format!("reissued {file}: the old one {fault}; its names are kept")
                    }
                    None => {
                        self.host.events().step(format!("kept {file}"));
                        return Ok(());
                    }
                }
            }
        };
        let key = self.ensure_key(&paths.key).await?;
        let pem = self.issue(&ca, &wanted, &key)?;
        self.host.write(&paths.certificate, pem, FileMode::Public)?;
        self.host.events().step(done);
        Ok(())
    }

    pub async fn ensure_service_account_keys(&self) -> Result<()> {
        let private = self.directory().join(SERVICE_ACCOUNT_KEY);
        let public = self.directory().join(SERVICE_ACCOUNT_PUBLIC_KEY);
        let (private_file, public_file) = (private.display(), public.display());
        let done = match (self.read_key(&private)?, self.host.read(&public)?) {
            (Some(key), Some(pem)) if key.has_public_half_in(&pem) => {
                format!("kept {private_file} and {public_file}")
            }
            // Another key would void every service account token in the cluster.
            (key, Some(_)) => {
                let fault = if key.is_some() { "is not the key of" } else { "is missing beside" };
                let message = format!("{private_file} {fault} {public_file}");
                bail!(Failure::new(Code::Failed, message).next_step(
                    "copy both from a control-plane node, or remove both if the cluster is new"
                ));
            }
            (found, None) => {
                let key = self.ensure_key(&private).await?;
                self.host.write(&public, key.public_pem(), FileMode::Private)?;
                match found {
                    Some(_) => format!("created {public_file} from {private_file}"),
                    None => format!("created {private_file} and {public_file}"),
                }
            }
        };
        self.host.events().step(done);
        Ok(())
    }

    /// Why the certificate `pem`, kept in `file`, has to be issued again, if it has to be.
    /// One that is not ours to replace is an error.
    pub(super) fn fault(
        &self,
        ca: &Ca,
        file: &Path,
        pem: &[u8],
        key: Option<&PrivateKey>,
        wanted: &Profile,
    ) -> Result<Option<String>> {
        let chain = certificates_in(file, pem)?;
        let path = ca.path_from(&chain).ok_or_else(|| foreign(ca, file))?;
        let unusable = unusable(&path, key);
        let shortfall = chain[0].profile.shortfall(wanted);
        if !ca.is_external() {
            return Ok(unusable.or(shortfall));
        }
        if let Some(fault) = unusable {
            bail!(must_be_supplied(ca, file, &fault));
        }
        // An operator's CA may have its own rules for names, and the cluster may work with them.
        if let Some(shortfall) = shortfall {
            let message = format!("the certificate in {} {shortfall}", file.display());
            self.host.events().warn("external-certificate", message);
        }
        Ok(None)
    }

    pub(super) fn issue(&self, ca: &Ca, profile: &Profile, key: &PrivateKey) -> Result<String> {
        ca.issue(profile, key, Timestamp::now(), self.cluster.certificate_validity_period)
    }

    pub(super) fn authority(&self, authority: Authority) -> Result<Ca> {
        self.read_authority(authority)?.ok_or_else(|| {
            let file = authority.paths(self.directory()).certificate;
            let step = format!(
                "copy it from a control-plane node; for a new cluster, run \
                 `kubestrap init phase certs {}`",
                authority.name()
            );
            let message = format!("the CA {} is missing", file.display());
            Failure::new(Code::Failed, message).next_step(step).into()
        })
    }

    pub(super) fn directory(&self) -> &Path {
        &self.cluster.certificates_dir
    }

    fn read_authority(&self, authority: Authority) -> Result<Option<Ca>> {
        let paths = authority.paths(self.directory());
        let Some(pem) = self.host.read(&paths.certificate)? else { return Ok(None) };
        Ca::new(paths.certificate, pem, self.read_key(&paths.key)?, Timestamp::now()).map(Some)
    }

    pub(super) fn read_key(&self, path: &Path) -> Result<Option<PrivateKey>> {
        key_in(path, self.host.read(path)?)
    }

    async fn ensure_key(&self, path: &Path) -> Result<PrivateKey> {
        if let Some(key) = self.read_key(path)? {
            return Ok(key);
        }
        let key = self.keys.take().await?;
        self.host.write(path, key.pem(), FileMode::Private)?;
        Ok(key)
    }

    pub(super) fn leaves_to_external_etcd(&self, authority: Authority, name: &str) -> bool {
        let unused = !authority.is_used_by(self.cluster);
        if unused {
            self.host.events().step(format!("left out {name}: etcd is external"));
        }
        unused
    }
}

/// Completes "the certificate ...". `path` leads from it to its CA.
pub(super) fn unusable(path: &[&Certificate], key: Option<&PrivateKey>) -> Option<String> {
    let now = Timestamp::now();
    let out_of_date = path.iter().find_map(|certificate| certificate.invalid_at(now));
    match key {
        None => Some("has no key".to_owned()),
        Some(key) if !path[0].belongs_to(key) => Some("does not match its key".to_owned()),
        Some(_) => out_of_date.map(|fault| format!("{fault} (the clock says {now:.0})")),
    }
}

pub(super) fn certificates_in(file: &Path, pem: &[u8]) -> Result<Vec<Certificate>> {
    Certificate::parse_bundle(pem).with_context(|| cannot_use(file))
}

pub(super) fn first_of(file: &Path, pem: &[u8]) -> Result<Certificate> {
    Ok(certificates_in(file, pem)?.remove(0))
}

pub(super) fn key_in(file: &Path, pem: Option<Vec<u8>>) -> Result<Option<PrivateKey>> {
    pem.map(|pem| PrivateKey::parse(&pem)).transpose().with_context(|| cannot_use(file))
}

fn cannot_use(file: &Path) -> String {
    format!("cannot use {}", file.display())
}

pub(super) fn foreign(ca: &Ca, file: &Path) -> Failure {
    if ca.is_external() {
        return must_be_supplied(ca, file, "belongs to another CA");
    }
    let message = format!("{} belongs to another CA than {}", file.display(), ca.path.display());
    Failure::new(Code::Failed, message)
        .next_step("put the right CA back, or move the file away to have it made again")
}

pub(super) fn must_be_supplied(ca: &Ca, file: &Path, fault: &str) -> Failure {
    let (file, key) = (file.display(), ca.path.with_extension("key"));
    let message = format!("{file} {fault}, and the CA {} is external", ca.path.display());
    let step = format!("supply the file, signed by that CA, or put its key in {}", key.display());
    Failure::new(Code::Failed, message).next_step(step)
}
