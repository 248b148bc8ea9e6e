//! Kubeconfig files. Kept as a JSON tree, so that an edit loses no field that we do not know.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::config::yaml::{self, Limits};

const CREDENTIAL_FIELDS: [&str; 9] = [
    "client-certificate",
    "client-certificate-data",
    "client-key",
    "client-key-data",
    "token",
    "tokenFile",
    "exec",
    "auth-provider",
    "username",
];

pub enum Credentials {
    Certificate {
        certificate: Vec<u8>,
        key: Vec<u8>,
    },
    /// One PEM file that holds both certificate and key.
    CertificateFile(PathBuf),
    Token(String),
}

impl Credentials {
    fn into_fields(self) -> Value {
        match self {
            Self::Certificate { certificate, key } => json!({
                "client-certificate-data": BASE64_STANDARD.encode(certificate),
                "client-key-data": BASE64_STANDARD.encode(key),
            }),
            Self::CertificateFile(path) => {
                json!({"client-certificate": path.to_string_lossy(), "client-key": path.to_string_lossy()})
            }
            Self::Token(token) => json!({"token": token}),
        }
    }
}

/// Every accessor concerns the cluster and user of the current context.
#[derive(Clone)]
pub struct Kubeconfig {
    origin: String,
    tree: Value,
}

impl Kubeconfig {
    pub fn new(
        cluster_name: &str,
        server: &str,
        ca_pem: &[u8],
        user_name: &str,
        credentials: Credentials,
    ) -> Self {
        let mut kubeconfig = Self::cluster_info(server, ca_pem);
        kubeconfig.tree["clusters"][0]["name"] = cluster_name.into();
        kubeconfig.start_context(user_name, credentials);
        kubeconfig
    }

    /// The form that cluster-info holds: one cluster without a name, and no user.
    pub fn cluster_info(server: &str, ca_pem: &[u8]) -> Self {
        let cluster =
            json!({"certificate-authority-data": BASE64_STANDARD.encode(ca_pem), "server": server});
        let tree = json!({
            "apiVersion": "v1",
            "clusters": [{"cluster": cluster, "name": ""}],
            "contexts": null,
            "current-context": "",
            "kind": "Config",
            "users": null,
        });
        Self { origin: format!("the kubeconfig for {server}"), tree }
    }

    /// Not with serde_yaml: cluster-info comes from a server that is not yet trusted, and serde_yaml
    /// does not limit the bytes that aliases expand to. Its errors may also quote a secret.
    pub fn parse(origin: &str, bytes: &[u8]) -> Result<Self> {
        let documents = yaml::documents(origin, bytes, Limits::CONFIGURATION);
        let tree = documents.map_err(|problems| anyhow!("{problems}"))?.into_iter().next();
        let kubeconfig = Self { origin: origin.to_owned(), tree: tree.unwrap_or_default() };
        ensure!(
            kubeconfig.cluster().is_object(),
            "{origin} is no kubeconfig, or selects no cluster"
        );
        Ok(kubeconfig)
    }

    /// For a file whose certificates someone else will add.
    pub fn without_empty_certificates(mut self) -> Self {
        for (pointer, field) in [
            (self.cluster_pointer(), "certificate-authority-data"),
            (self.user_pointer(), "client-certificate-data"),
        ] {
            if text(self.at(pointer.clone()), field).is_none() {
                self.set(pointer, field, Value::Null);
            }
        }
        self
    }

    /// Not with serde_yaml either, which leaves names such as `on` unquoted.
    pub fn to_yaml(&self) -> Result<String> {
        Ok(yaml::to_string(&self.tree)?)
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    pub fn server(&self) -> Result<&str> {
        self.cluster()["server"]
            .as_str()
            .with_context(|| format!("{} names no server", self.origin))
    }

    pub fn set_server(&mut self, server: &str) {
        self.set(self.cluster_pointer(), "server", server.into());
    }

    /// For a server that is reached at an address which its certificate does not have.
    pub fn set_server_name(&mut self, name: &str) {
        self.set(self.cluster_pointer(), "tls-server-name", name.into());
    }

    pub fn cluster_name(&self) -> &str {
        self.cluster_index()
            .and_then(|index| self.tree["clusters"][index]["name"].as_str())
            .unwrap_or("")
    }

    pub fn ca(&self) -> Result<Option<Vec<u8>>> {
        self.decoded(self.cluster(), "certificate-authority-data")
    }

    pub fn skips_verification(&self) -> bool {
        self.cluster()["insecure-skip-tls-verify"] == true
    }

    pub fn set_ca(&mut self, pem: &[u8]) {
        self.set(self.cluster_pointer(), "certificate-authority", Value::Null);
        self.set(
            self.cluster_pointer(),
            "certificate-authority-data",
            BASE64_STANDARD.encode(pem).into(),
        );
    }

    pub fn client_certificate(&self) -> Result<Option<Vec<u8>>> {
        self.decoded(self.user(), "client-certificate-data")
    }

    pub fn client_key(&self) -> Result<Option<Vec<u8>>> {
        self.decoded(self.user(), "client-key-data")
    }

    /// The file named for the client certificate, if it is not embedded.
    pub fn client_certificate_file(&self) -> Option<&Path> {
        text(self.user(), "client-certificate").map(Path::new)
    }

    pub fn has_credentials(&self) -> bool {
        CREDENTIAL_FIELDS
            .iter()
            .any(|field| !self.user()[field].is_null() && self.user()[field] != "")
    }

    pub fn set_credentials(&mut self, credentials: Credentials) {
        match self.user_pointer().and_then(|pointer| self.tree.pointer_mut(&pointer)) {
            Some(user) => *user = credentials.into_fields(),
            None => self.start_context("default-auth", credentials),
        }
    }

    /// Embeds another certificate and key, keeping whatever else is said of the user.
    pub fn replace_client_certificate(&mut self, certificate: &[u8], key: &[u8]) {
        let mut user = self.at(self.user_pointer()).as_object().cloned().unwrap_or_default();
        user.retain(|field, _| !field.starts_with("client-"));
        let (certificate, key) = (certificate.to_owned(), key.to_owned());
        self.set_credentials(Credentials::Certificate { certificate, key });
        if let Some(Value::Object(fields)) =
            self.user_pointer().and_then(|pointer| self.tree.pointer_mut(&pointer))
        {
            fields.extend(user);
        }
    }

    /// Replaces each reference to a file with the content that `read` gives for it.
    pub fn embed(&mut self, read: impl Fn(&Path) -> Result<Vec<u8>>) -> Result<()> {
        for (pointer, field, embedded) in [
            (self.cluster_pointer(), "certificate-authority", "certificate-authority-data"),
            (self.user_pointer(), "client-certificate", "client-certificate-data"),
            (self.user_pointer(), "client-key", "client-key-data"),
            (self.user_pointer(), "tokenFile", "token"),
        ] {
            let section = self.at(pointer.clone());
            let (Some(path), None) = (text(section, field), text(section, embedded)) else {
                continue;
            };
            let content =
                read(Path::new(path)).with_context(|| format!("{field} of {}", self.origin))?;
            let content = match embedded {
                "token" => String::from_utf8_lossy(&content).trim().to_owned(),
                _ => BASE64_STANDARD.encode(content),
            };
            self.set(pointer.clone(), field, Value::Null);
            self.set(pointer, embedded, content.into());
        }
        Ok(())
    }

    pub(super) fn proxy_url(&self) -> Option<&str> {
        text(self.cluster(), "proxy-url")
    }

    /// Only the current cluster and user, so that a broken entry elsewhere cannot get in the way.
    pub(super) fn for_client(&self) -> Result<kube::config::Kubeconfig> {
        let user = if self.user().is_object() { self.user().clone() } else { json!({}) };
        let tree = json!({
            "clusters": [{"name": "current", "cluster": self.cluster()}],
            "users": [{"name": "current", "user": user}],
            "contexts": [{"name": "current", "context": {"cluster": "current", "user": "current"}}],
            "current-context": "current",
        });
        // serde's message would quote the offending value, which may be a secret.
        serde_json::from_value(tree)
            .map_err(|_| anyhow!("a field of {} has the wrong type", self.origin))
    }

    fn start_context(&mut self, user: &str, credentials: Credentials) {
        let cluster = self.cluster_name().to_owned();
        let name = format!("{user}@{cluster}");
        self.tree["contexts"] =
            json!([{"context": {"cluster": cluster, "user": user}, "name": name}]);
        self.tree["current-context"] = name.into();
        self.tree["users"] = json!([{"name": user, "user": credentials.into_fields()}]);
    }

    fn index_of(&self, list: &str, name: &Value) -> Option<usize> {
        let name = name.as_str().unwrap_or("");
        self.tree[list]
            .as_array()?
            .iter()
            .position(|entry| entry["name"].as_str().unwrap_or("") == name)
    }

    fn context(&self) -> &Value {
        let index = self.index_of("contexts", &self.tree["current-context"]);
        index.map_or(&Value::Null, |index| &self.tree["contexts"][index]["context"])
    }

    /// With no current context, that is the cluster without a name, or else the only one.
    fn cluster_index(&self) -> Option<usize> {
        let is_only = self.context().is_null() && self.tree["clusters"].as_array()?.len() == 1;
        self.index_of("clusters", &self.context()["cluster"]).or(is_only.then_some(0))
    }

    fn cluster_pointer(&self) -> Option<String> {
        self.cluster_index().map(|index| format!("/clusters/{index}/cluster"))
    }

    fn user_pointer(&self) -> Option<String> {
        self.index_of("users", &self.context()["user"]).map(|index| format!("/users/{index}/user"))
    }

    fn cluster(&self) -> &Value {
        self.at(self.cluster_pointer())
    }

    fn user(&self) -> &Value {
        self.at(self.user_pointer())
    }

    fn at(&self, pointer: Option<String>) -> &Value {
        pointer.and_then(|pointer| self.tree.pointer(&pointer)).unwrap_or(&Value::Null)
    }

    /// Null removes the field.
    fn set(&mut self, pointer: Option<String>, field: &str, value: Value) {
        let section = pointer.and_then(|pointer| self.tree.pointer_mut(&pointer)?.as_object_mut());
        match (section, value) {
            (Some(section), Value::Null) => section.shift_remove(field),
            (Some(section), value) => section.insert(field.to_owned(), value),
            (None, _) => None,
        };
    }

    fn decoded(&self, section: &Value, field: &str) -> Result<Option<Vec<u8>>> {
        let unfolded = text(section, field).map(|text| text.replace(['\r', '\n'], ""));
        let decoded = unfolded.map(|text| BASE64_STANDARD.decode(text)).transpose();
        decoded.map_err(|_| anyhow!("{field} of {} is not base64", self.origin))
    }
}

fn text<'a>(section: &'a Value, field: &str) -> Option<&'a str> {
    section[field].as_str().filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO_CLUSTERS: &str = "
clusters:
- {name: other, cluster: {server: 'https://other.test'}}
- {name: ours, cluster: {server: 'https://ours.test', certificate-authority: ca.crt, extensions: [kept]}}
contexts: [{name: here, context: {cluster: ours, user: me}}]
current-context: here
users: [{name: me, user: {tokenFile: token}}]
";

    #[test]
    fn the_current_context_is_read_and_edited_and_the_rest_is_kept() {
        let mut kubeconfig = Kubeconfig::parse("file", TWO_CLUSTERS.as_bytes()).unwrap();
        assert_eq!(kubeconfig.server().unwrap(), "https://ours.test");
        kubeconfig.embed(|path| Ok(format!("in {}\n", path.display()).into())).unwrap();
        assert_eq!(kubeconfig.ca().unwrap().unwrap(), b"in ca.crt\n");
        let text = kubeconfig.to_yaml().unwrap();
        assert!(
            ["token: in token\n", "other.test", "kept"].iter().all(|part| text.contains(part)),
            "{text}"
        );
    }

    #[test]
    fn cluster_info_reads_back_and_can_be_given_credentials() {
        let text = Kubeconfig::cluster_info("https://[2001:db8::1]:6443", b"ca").to_yaml().unwrap();
        let mut kubeconfig = Kubeconfig::parse("cluster-info", text.as_bytes()).unwrap();
        assert!(!kubeconfig.has_credentials());
        kubeconfig.set_credentials(Credentials::Token("secret".to_owned()));
        assert!(kubeconfig.has_credentials());
        assert_eq!(kubeconfig.server().unwrap(), "https://[2001:db8::1]:6443");
    }

    #[test]
    fn names_that_look_like_booleans_or_numbers_stay_strings() {
        for name in ["kubernetes", "on", "yes", "n", "1_000", "0644"] {
            let token = Credentials::Token("secret".to_owned());
            let written = Kubeconfig::new(name, "https://ours.test", b"ca", name, token);
            let text = written.to_yaml().unwrap();
            assert_eq!(Kubeconfig::parse("file", text.as_bytes()).unwrap().tree, written.tree);
        }
    }

    #[test]
    fn other_yaml_is_not_taken_for_a_kubeconfig() {
        for text in ["", "[]", "clusters: 3", "kind: Pod"] {
            assert!(Kubeconfig::parse("file", text.as_bytes()).is_err(), "{text}");
        }
    }
}
