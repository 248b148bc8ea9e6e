//! Reading images from their registries, with the logins and CAs that Docker has.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use futures::TryStreamExt;
use oci_client::Client;
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE,
};
use oci_client::secrets::RegistryAuth;

use super::host::Host;
use crate::config::ImageName;

const MANIFEST_TYPES: [&str; 4] = [
    OCI_IMAGE_INDEX_MEDIA_TYPE,
    IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE,
    IMAGE_MANIFEST_MEDIA_TYPE,
];
const DOCKERS_CAS: &str = "/etc/docker/certs.d";
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

pub struct Registries {
    host: Host,
    clients: RefCell<HashMap<String, (Client, RegistryAuth)>>,
}

/// Whether an address that starts with a registry leads to this machine, which may speak plain HTTP.
pub fn is_local(address: &str) -> bool {
    let url = url::Url::parse(&format!("http://{address}"));
    url.is_ok_and(|url| matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")))
}

impl Registries {
    pub fn new(host: &Host) -> Self {
        Self { host: host.clone(), clients: RefCell::default() }
    }

    /// The image's own manifest or index, or else the one with `digest` in its repository. The bytes
    /// are as served, since any other spelling has another digest.
    pub async fn manifest(&self, image: &ImageName, digest: Option<&str>) -> Result<Vec<u8>> {
        let (client, login) = self.client(image)?;
        let reference = digest.map_or(image.reference().clone(), |it| {
            image.reference().clone_with_digest(it.to_owned())
        });
        Ok(client.pull_manifest_raw(&reference, &login, &MANIFEST_TYPES).await?.0.into())
    }

    /// Hands the blob to `store` in parts, and fails after the last one if it does not have that digest.
    pub async fn blob(
        &self,
        image: &ImageName,
        digest: &str,
        mut store: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let (client, _) = self.client(image)?;
        let mut parts = client.pull_blob_stream(image.reference(), digest).await?;
        while let Some(part) = parts.try_next().await? {
            store(&part)?;
        }
        Ok(())
    }

    fn client(&self, image: &ImageName) -> Result<(Client, RegistryAuth)> {
        let registry = image.reference().registry();
        if let Some(known) = self.clients.borrow().get(registry) {
            return Ok(known.clone());
        }
        let mut extra_root_certificates = Vec::new();
        for file in self.host.list(Path::new(DOCKERS_CAS).join(registry))? {
            if file.extension().is_some_and(|it| it == "crt") {
                let data = self.host.require(file)?;
                extra_root_certificates
                    .push(Certificate { encoding: CertificateEncoding::Pem, data });
            }
        }
        let config = ClientConfig {
            protocol: if is_local(registry) { ClientProtocol::Http } else { ClientProtocol::Https },
            extra_root_certificates,
            connect_timeout: Some(LONGEST_SILENCE),
            read_timeout: Some(LONGEST_SILENCE),
            ..ClientConfig::default()
        };
        let client = Client::try_from(config)
            .with_context(|| format!("cannot set up TLS for {registry}"))?;
        let known = (client, self.login(registry));
        self.clients.borrow_mut().insert(registry.to_owned(), known.clone());
        Ok(known)
    }

    /// Without one that can be used, the registry is asked anonymously.
    fn login(&self, registry: &str) -> RegistryAuth {
        use CredentialRetrievalError::{
            ConfigNotFound, ConfigReadError, HelperFailure, NoCredentialConfigured,
        };
        let server = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry };
        let problem = match docker_credential::get_credential(server) {
            Ok(DockerCredential::UsernamePassword(user, password)) => {
                return RegistryAuth::Basic(user, password);
            }
            Ok(DockerCredential::IdentityToken(_)) => "it is an identity token".to_owned(),
            // A credential helper fails for a registry that it has nothing for.
            Err(
                ConfigNotFound | ConfigReadError | NoCredentialConfigured | HelperFailure { .. },
            ) => {
                return RegistryAuth::Anonymous;
            }
            Err(error) => error.to_string(),
        };
        self.host.events().warn(
            "registry-login",
            format!("Docker's login for {registry} cannot be used: {problem}"),
        );
        RegistryAuth::Anonymous
    }
}
