//! Single HTTP exchanges with one server, and why one did not take place.

use std::error::Error;
use std::fmt;
use std::io::{self, ErrorKind};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::{Method, Request, Uri, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::config::KubeConfigOptions;
use url::{Position, Url};

use super::Kubeconfig;
use super::proxy::route_to;
use crate::pki::require_pair;
use crate::report::error::describe;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(20);
const SLOW_ANSWER: Duration = Duration::from_secs(2);
/// Far above any object we read from a server that we have no credentials for.
const ANONYMOUS_BODY_LIMIT: usize = 4 << 20;
const AUTHENTICATED_BODY_LIMIT: usize = 256 << 20;
const MOST_REDIRECTS: usize = 10;

/// Whose certificate an anonymous client accepts.
pub enum Trust {
    Anyone,
    /// Those signed by a CA in this PEM bundle.
    Ca(Vec<u8>),
    /// Those that the host's trust store accepts.
    System,
}

pub struct Answer {
    pub status: u16,
    pub body: Vec<u8>,
    pub(super) location: Option<String>,
}

#[derive(Clone)]
pub struct Http {
    client: kube::Client,
    server: String,
    proxied: bool,
    body_limit: usize,
}

impl Http {
    /// A client that carries no credentials.
    pub fn new(url: &str, trust: Trust) -> Result<Self> {
        Self::from_config(Self::trusting(url, trust)?, url, route_to(url), ANONYMOUS_BODY_LIMIT)
    }

    /// Like [`Self::new`], for a probe whose failure must be the server's and not a proxy's.
    pub fn direct(url: &str, trust: Trust) -> Result<Self> {
        Self::from_config(Self::trusting(url, trust)?, url, None, ANONYMOUS_BODY_LIMIT)
    }

    /// A client for etcd, which is never reached through a proxy. Its certificate and key are PEM.
    pub fn with_identity(url: &str, trust: Trust, certificate: &[u8], key: &[u8]) -> Result<Self> {
        use base64::prelude::{BASE64_STANDARD, Engine};
        let mut config = Self::trusting(url, trust)?;
        config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
        config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        Self::from_config(config, url, None, ANONYMOUS_BODY_LIMIT)
    }

    fn trusting(url: &str, trust: Trust) -> Result<kube::Config> {
        let mut config = kube::Config::new(url.parse().with_context(|| format!("bad URL {url}"))?);
        match trust {
            Trust::Anyone => {
                config.accept_invalid_certs = true;
                config.root_cert = Some(Vec::new());
            }
            Trust::Ca(bundle) => {
                let blocks = pem::parse_many(bundle).context("the CA bundle is not PEM")?;
                config.root_cert = Some(blocks.into_iter().map(pem::Pem::into_contents).collect());
            }
            Trust::System => {}
        }
        Ok(config)
    }

    pub async fn for_kubeconfig(kubeconfig: &Kubeconfig) -> Result<Self> {
        if let (Ok(Some(certificate)), Ok(Some(key))) =
            (kubeconfig.client_certificate(), kubeconfig.client_key())
        {
            require_pair(&certificate, &key)
                .with_context(|| format!("cannot use {}", kubeconfig.origin()))?;
        }
        let options = KubeConfigOptions::default();
        let config = kube::Config::from_custom_kubeconfig(kubeconfig.for_client()?, &options).await;
        let config = config.with_context(|| format!("cannot use {}", kubeconfig.origin()))?;
        let server = kubeconfig.server()?;
        let proxy = kubeconfig.proxy_url().map(str::to_owned).or_else(|| route_to(server));
        Self::from_config(config, server, proxy, AUTHENTICATED_BODY_LIMIT)
            .with_context(|| format!("cannot use {}", kubeconfig.origin()))
    }

    fn from_config(
        mut config: kube::Config,
        server: &str,
        proxy: Option<String>,
        body_limit: usize,
    ) -> Result<Self> {
        // kube's own reading of NO_PROXY differs from Go's, which the rest of the node follows.
        let proxy = proxy.map(|url| url.parse::<Uri>()).transpose();
        config.proxy_url = proxy.context("the proxy setting is not a URL")?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // Callers retry, under their own deadline.
        config.default_retry = false;
        let proxied = config.proxy_url.is_some();
        let client =
            config.try_into().with_context(|| format!("cannot set up TLS for {server}"))?;
        Ok(Self { client, server: server.trim_end_matches('/').to_owned(), proxied, body_limit })
    }

    pub fn server(&self) -> &str {
        &self.server
    }

    pub async fn get(&self, path: &str) -> Result<Answer, Unreachable> {
        self.send(Method::GET, path, None).await
    }

    /// One brief look at an API server.
    pub async fn is_ready(&self) -> bool {
        let answer = tokio::time::timeout(CONNECT_TIMEOUT, self.get("/readyz")).await;
        matches!(answer, Ok(Ok(Answer { status: 200, .. })))
    }

    /// An API server that has lost its etcd lets requests hang, and says why only at `/readyz`.
    pub async fn call_api(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, Vec<u8>)>,
    ) -> Result<Answer, Unreachable> {
        let lacks_etcd =
            |answer: Answer| String::from_utf8_lossy(&answer.body).contains("[-]etcd ");
        let loss_of_etcd = async {
            loop {
                tokio::time::sleep(SLOW_ANSWER).await;
                if self.get("/readyz").await.is_ok_and(lacks_etcd) {
                    let (kind, server) = (UnreachableKind::NoEtcd, self.server.clone());
                    return Unreachable { kind, server, detail: String::new() };
                }
            }
        };
        tokio::select! {
            biased;
            answer = self.send(method, path, body) => answer,
            loss = loss_of_etcd => Err(loss),
        }
    }

    /// `body` is a media type and content.
    async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, Vec<u8>)>,
    ) -> Result<Answer, Unreachable> {
        let mut unreachable =
            match tokio::time::timeout(EXCHANGE_TIMEOUT, self.exchange(method, path, body)).await {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(error)) => self.unreachable(error.as_ref()),
                Err(_) => self.unreachable(&io::Error::from(ErrorKind::TimedOut)),
            };
        // A silent name server runs into the same timeout as a silent host.
        if unreachable.kind == UnreachableKind::Silent && !self.proxied && !self.resolves().await {
            unreachable.kind = UnreachableKind::Unresolvable;
        }
        Err(unreachable)
    }

    async fn resolves(&self) -> bool {
        let url = Url::parse(&self.server).ok();
        let Some(name) = url.as_ref().and_then(Url::domain) else { return true };
        let lookup = tokio::time::timeout(SLOW_ANSWER, tokio::net::lookup_host((name, 0))).await;
        matches!(lookup, Ok(Ok(_)))
    }

    async fn exchange(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, Vec<u8>)>,
    ) -> Result<Answer, Box<dyn Error + Send + Sync>> {
        let request = Request::builder().method(method).uri(path);
        let request =
            request.header(header::USER_AGENT, concat!("kubestrap/", env!("CARGO_PKG_VERSION")));
        let request = match body {
            Some((kind, bytes)) => request.header(header::CONTENT_TYPE, kind).body(bytes.into()),
            None => request.body(kube::client::Body::empty()),
        };
        let (head, body) = self.client.send(request?).await?.into_parts();
        let location = head.headers.get(header::LOCATION).and_then(|value| value.to_str().ok());
        Ok(Answer {
            status: head.status.as_u16(),
            location: location.map(str::to_owned),
            body: Limited::new(body, self.body_limit).collect().await?.to_bytes().into(),
        })
    }

    fn unreachable(&self, error: &(dyn Error + 'static)) -> Unreachable {
        let causes: Vec<_> = std::iter::successors(Some(error), |cause| cause_of(*cause)).collect();
        let kind = causes.iter().find_map(|cause| UnreachableKind::of(*cause));
        Unreachable {
            kind: kind.unwrap_or(UnreachableKind::Other),
            server: format!(
                "{}{}",
                self.server,
                if self.proxied { " (through the proxy)" } else { "" }
            ),
            detail: describe(causes.last().copied().unwrap_or(error)),
        }
    }
}

/// `io::Error` hides the error it wraps from `source`.
fn cause_of<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(inner) => Some(inner),
        None => error.source(),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnreachableKind {
    Refused,
    Silent,
    Unresolvable,
    Tls,
    Oversize,
    NoEtcd,
    Other,
}

impl UnreachableKind {
    fn of(cause: &(dyn Error + 'static)) -> Option<Self> {
        match cause.downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(ErrorKind::ConnectionRefused) => Some(Self::Refused),
            Some(ErrorKind::TimedOut | ErrorKind::HostUnreachable) => Some(Self::Silent),
            _ if cause.is::<rustls::Error>() => Some(Self::Tls),
            _ if cause.is::<LengthLimitError>() => Some(Self::Oversize),
            // hyper's connector has no public error type to match on.
            _ if cause.to_string().starts_with("dns error") => Some(Self::Unresolvable),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub struct Unreachable {
    pub kind: UnreachableKind,
    server: String,
    detail: String,
}

impl fmt::Display for Unreachable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { server, detail, .. } = self;
        match self.kind {
            UnreachableKind::Refused => write!(out, "{server} refused the connection"),
            UnreachableKind::Silent => write!(out, "{server} does not answer (filtered, or down)"),
            UnreachableKind::Unresolvable => write!(out, "the name in {server} does not resolve"),
            UnreachableKind::Tls => write!(out, "TLS with {server} failed: {detail}"),
            UnreachableKind::Oversize => {
                write!(out, "{server} sent an answer beyond the size limit")
            }
            UnreachableKind::NoEtcd => {
                write!(out, "{server} is up, but its etcd is down or has no quorum")
            }
            UnreachableKind::Other => write!(out, "cannot reach {server}: {detail}"),
        }
    }
}

impl Error for Unreachable {}

/// Fetches an `https` URL that the host's trust store vouches for.
pub async fn download(url: &str) -> Result<Vec<u8>> {
    let mut url = Url::parse(url).context("the address to download is not a URL")?;
    for _ in 0..=MOST_REDIRECTS {
        // A query or user part may hold a secret, so messages show neither.
        let origin = url.origin().ascii_serialization();
        let shown = format!("{origin}{}", url.path());
        ensure!(url.scheme() == "https", "{shown} is not an https URL");
        ensure!(url.username().is_empty(), "{shown}: a user name in the URL is not supported");
        let http = Http::new(&origin, Trust::System)?;
        let answer = http.get(&url[Position::BeforePath..Position::AfterQuery]).await?;
        match (answer.status, answer.location) {
            (200, _) => return Ok(answer.body),
            (300..400, Some(next)) => url = url.join(&next).context("bad redirect")?,
            (status, _) => bail!("{shown} answered with status {status}"),
        }
    }
    bail!("gave up after {MOST_REDIRECTS} redirects")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_closed_port_is_called_refused() {
        // Bound but not listening: the port stays ours and refuses.
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let url = format!("https://{}", socket.local_addr().unwrap());
        let error = Http::new(&url, Trust::Anyone).unwrap().get("/").await.err().unwrap();
        assert_eq!(error.to_string(), format!("{url} refused the connection"));
    }

    #[tokio::test]
    async fn downloads_are_https_only_and_keep_queries_out_of_messages() {
        let error = download("http://127.0.0.1:1/file?key=secret").await.unwrap_err();
        assert_eq!(error.to_string(), "http://127.0.0.1:1/file is not an https URL");
    }
}
