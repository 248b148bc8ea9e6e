//! Single HTTP exchanges with one server.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::{HeaderValue, Uri, header};
use http_body_util::{BodyExt, Limited};
use kube::config::KubeConfigOptions;
use url::Url;

use super::Kubeconfig;
use super::proxy::route_to;
use super::unreachable::{Unreachable, UnreachableKind};
use crate::io::tls::require_pair;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
pub(super) const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(20);
const SLOW_ANSWER: Duration = Duration::from_secs(2);
/// Far above any object we read from a server that we have no credentials for.
const ANONYMOUS_BODY_LIMIT: usize = 4 << 20;
const AUTHENTICATED_BODY_LIMIT: usize = 256 << 20;
const USER_AGENT: &str = concat!("kubestrap/", env!("CARGO_PKG_VERSION"));

pub(super) type Request = http::Request<Vec<u8>>;
type Response = http::Response<kube::client::Body>;
type AnyError = Box<dyn Error + Send + Sync>;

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

    pub(in crate::io) fn trusting(url: &str, trust: Trust) -> Result<kube::Config> {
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
        let request = http::Request::get(path).body(Vec::new());
        self.send(request.map_err(|error| self.unreachable(&error))?).await
    }

    /// Asks an API server once whether it is ready. The error says what was seen instead.
    pub async fn require_ready(&self, timeout: Duration) -> Result<()> {
        let Ok(answer) = tokio::time::timeout(timeout, self.get("/readyz")).await else {
            bail!("{} does not answer", self.server);
        };
        let status = answer?.status;
        ensure!(status == 200, "{}/readyz answers {status}", self.server);
        Ok(())
    }

    pub async fn is_ready(&self) -> bool {
        self.require_ready(CONNECT_TIMEOUT).await.is_ok()
    }

    /// An API server that has lost its etcd lets requests hang, and says why only at `/readyz`.
    pub async fn call_api(&self, request: Request) -> Result<Answer, Unreachable> {
        let lacks_etcd =
            |answer: Answer| String::from_utf8_lossy(&answer.body).contains("[-]etcd ");
        let loss_of_etcd = async {
            loop {
                tokio::time::sleep(SLOW_ANSWER).await;
                if self.get("/readyz").await.is_ok_and(lacks_etcd) {
                    return Unreachable::without_etcd(self.server.clone());
                }
            }
        };
        tokio::select! {
            biased;
            answer = self.send(request) => answer,
            loss = loss_of_etcd => Err(loss),
        }
    }

    pub(super) async fn send(&self, request: Request) -> Result<Answer, Unreachable> {
        let exchange = async {
            let (head, body) = self.begin(request).await?.into_parts();
            let body = Limited::new(body, self.body_limit).collect().await?.to_bytes().into();
            Ok(Answer { status: head.status.as_u16(), body })
        };
        // Unboxed, it would enlarge the future of every caller, and overflow a debug build's stack.
        Box::pin(self.in_time(exchange)).await
    }

    /// For an answer that is too large to hold in memory.
    pub(super) async fn open(&self, path: &str) -> Result<Response, Unreachable> {
        self.in_time(async { self.begin(http::Request::get(path).body(Vec::new())?).await }).await
    }

    async fn in_time<T>(
        &self,
        exchange: impl Future<Output = Result<T, AnyError>>,
    ) -> Result<T, Unreachable> {
        let mut unreachable = match tokio::time::timeout(EXCHANGE_TIMEOUT, exchange).await {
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

    async fn begin(&self, mut request: Request) -> Result<Response, AnyError> {
        request.headers_mut().insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
        Ok(self.client.send(request.map(Into::into)).await?)
    }

    fn unreachable(&self, error: &(dyn Error + 'static)) -> Unreachable {
        let route = if self.proxied { " (through the proxy)" } else { "" };
        Unreachable::new(format!("{}{route}", self.server), error)
    }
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
}
