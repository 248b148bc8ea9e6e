//! Discovery through a kubeconfig, on disk or at an https URL.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::by_token::NEW_COMMAND_STEP;
use super::cluster_info::{PATH, Published};
use super::{
    Grace, UNREACHABLE_STEP, check_clock, pending_unless_untrusted, read_ca, refusal,
    verifiable_server,
};
use crate::config::Token;
use crate::io::host::Host;
use crate::io::kube::{Credentials, Http, Kubeconfig, Unreachable, download};
use crate::io::wait::{PollResult, Wait};
use crate::report::error::{Code, Failure};

pub async fn discover(
    host: &Host,
    source: &str,
    tls_token: Option<&Token>,
    timeout: Duration,
    mut grace: Grace,
) -> Result<Kubeconfig> {
    let mut kubeconfig = load(host, source, timeout).await?;
    let origin = kubeconfig.origin().to_owned();
    match tls_token {
        Some(token) => kubeconfig.set_credentials(Credentials::Token(token.reveal())),
        None if kubeconfig.has_credentials() => {}
        None => bail!(
            Failure::new(Code::Usage, format!("{origin} holds no credentials to join with"))
                .next_step("add --tls-bootstrap-token")
        ),
    }
    let server = verifiable_server(&kubeconfig)?.to_owned();
    if kubeconfig.skips_verification() {
        bail!(refusal(
            format!("{origin} sets insecure-skip-tls-verify"),
            "credentials go only to a verified server: give the file the cluster's CA instead"
        ));
    }
    if let Some(ca) = kubeconfig.ca()? {
        check_clock(&read_ca(&ca, &origin)?)?;
    }

    // With the credentials that the kubelet will use, so that bad ones show before any change.
    let http = Http::for_kubeconfig(&kubeconfig).await?;
    let (bearer, next_step) = match tls_token {
        Some(token) => (format!("the token with id {}", token.id()), NEW_COMMAND_STEP),
        None => (format!("the user of {origin}"), "give the file valid credentials"),
    };
    let poll = async || match http.get(PATH).await {
        Ok(answer) => match answer.status {
            200 => Ok(PollResult::Ready(
                Published::parse(&answer.body).and_then(|p| p.kubeconfig()).ok(),
            )),
            403 => Ok(PollResult::Ready(None)),
            401 => grace.tolerate(format!("{bearer} is unknown or expired at {server}"), next_step),
            status => Ok(PollResult::Pending(format!("the server answered with status {status}"))),
        },
        Err(error) => pending_unless_untrusted(error),
    };
    let wait = Wait::new(host.events(), format!("cluster-info from {server}"), timeout);
    let published = wait.next_step(UNREACHABLE_STEP).until(poll).await?;

    if let Some(other) = published.as_ref().and_then(|published| published.server().ok())
        && other != server
    {
        let message = format!("using {server} from {origin}, though cluster-info names {other}");
        host.events().warn("discovery-server-differs", message);
    }
    // The host's trust store vouched for the server, but the kubelet needs the cluster's own CA.
    if kubeconfig.ca()?.is_none() {
        let ca = published.map(|published| published.ca()).transpose()?.flatten();
        let message = format!("{origin} holds no CA, and none could be read from cluster-info");
        let ca = ca.ok_or_else(|| refusal(message, "give the file the cluster's CA"))?;
        check_clock(&read_ca(&ca, "cluster-info")?)?;
        kubeconfig.set_ca(&ca);
    }
    host.events().step(format!("found the cluster at {server} through {origin}"));
    Ok(kubeconfig)
}

pub async fn load(host: &Host, source: &str, timeout: Duration) -> Result<Kubeconfig> {
    if !source.contains("://") {
        let kubeconfig = host.kubeconfig(source)?;
        return kubeconfig.with_context(|| format!("the discovery file {source} does not exist"));
    }
    let poll = async || match download(source).await {
        Ok(bytes) => Ok(PollResult::Ready(bytes)),
        Err(error) => pending_unless_untrusted(error.downcast::<Unreachable>()?),
    };
    let bytes = Wait::new(host.events(), "the discovery file", timeout).until(poll).await?;
    // Not named by its URL, which may hold a secret.
    let mut kubeconfig = Kubeconfig::parse("the downloaded discovery file", &bytes)?;
    kubeconfig.embed(|file| host.require(file))?;
    Ok(kubeconfig)
}
