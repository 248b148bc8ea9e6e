//! Discovery through the signed cluster-info. Both requests are anonymous: the token is used to
//! check the answer and is never sent.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::cluster_info::{PATH, Published};
use super::{
    Grace, UNREACHABLE_STEP, check_clock, pending_unless_oversize, pending_unless_untrusted,
    read_ca, refusal, verifiable_server,
};
use crate::config::{Token, TokenDiscovery};
use crate::io::kube::{Answer, Credentials, Http, Kubeconfig, Trust};
use crate::io::wait::{PollResult, Wait};
use crate::pki::Certificate;
use crate::report::error::{Code, Failure};
use crate::report::events::Events;

pub(super) const NEW_COMMAND_STEP: &str = "get a new command with `kubestrap token create \
                                           --print-join-command` on a control-plane node";

pub async fn discover(
    events: &Events,
    settings: &TokenDiscovery,
    tls_token: &Token,
    timeout: Duration,
    mut grace: Grace,
) -> Result<Kubeconfig> {
    if settings.ca_cert_hashes.is_empty() {
        if !settings.unsafe_skip_ca_verification {
            let failure = Failure::new(Code::Usage, "token discovery needs the hash of the CA");
            bail!(failure.next_step("add --discovery-token-ca-cert-hash"));
        }
        let risk =
            "the cluster's CA is not verified: anyone who has the token can pose as the cluster";
        events.warn("unsafe-skip-ca-verification", risk);
    }
    let url = settings.api_server_endpoint.url();
    let unverified = Http::new(&url, Trust::Anyone)?;
    let (server, ca) = Wait::new(events, format!("cluster-info from {url}"), timeout)
        .next_step(format!("{UNREACHABLE_STEP}; if the token is at fault, {NEW_COMMAND_STEP}"))
        .until(async || poll(&unverified, settings, &mut grace).await)
        .await?;
    let proof = if settings.ca_cert_hashes.is_empty() { "token" } else { "token and the CA hash" };
    events.step(format!("found the cluster at {server}, verified by the {proof}"));
    let credentials = Credentials::Token(tls_token.reveal());
    Ok(Kubeconfig::new("kubernetes", &server, &ca, "tls-bootstrap-token-user", credentials))
}

/// One whole attempt, which gives the cluster's own server URL and its CA.
async fn poll(
    unverified: &Http,
    settings: &TokenDiscovery,
    grace: &mut Grace,
) -> Result<PollResult<(String, Vec<u8>)>> {
    let (url, id) = (unverified.server(), settings.token.id());
    let published = match unverified.call_api(http::Request::get(PATH).body(Vec::new())?).await {
        Ok(answer) if answer.status == 200 => parse(url, &answer)?,
        Ok(answer) => return not_served(url, &answer),
        Err(error) => return pending_unless_oversize(error),
    };
    let signed = published.is_signed_with(&settings.token);
    if signed == Some(false) {
        let message = format!(
            "the signature of cluster-info is not that of the token with id {id}: the token's \
             secret is wrong, or {url} is not its cluster"
        );
        bail!(refusal(message, NEW_COMMAND_STEP));
    }
    let kubeconfig = published.kubeconfig()?;
    let ca = kubeconfig.ca()?.context("cluster-info holds no CA")?;
    let bundle = read_ca(&ca, "cluster-info")?;
    // Also before the signature is there, since no signature would fix a wrong pin.
    check_pins(&bundle, settings)?;
    if signed.is_none() {
        let problem = format!("the token with id {id} is unknown or expired at {url}");
        return grace.tolerate(problem, NEW_COMMAND_STEP);
    }
    check_clock(&bundle)?;

    // The pin covers the CA alone. Only TLS shows that the rest came from that CA's server.
    if !settings.ca_cert_hashes.is_empty() {
        let confirmed = match Http::new(url, Trust::Ca(ca.clone()))?.get(PATH).await {
            Ok(answer) if answer.status == 200 => parse(url, &answer)?,
            Ok(answer) => return not_served(url, &answer),
            Err(error) => return pending_unless_untrusted(error),
        };
        if confirmed.text != published.text {
            bail!(refusal(
                format!("cluster-info from {url} was different once TLS was verified"),
                "try again; if it persists, something on the way is posing as the cluster"
            ));
        }
    }
    Ok(PollResult::Ready((verifiable_server(&kubeconfig)?.to_owned(), ca)))
}

fn parse(url: &str, answer: &Answer) -> Result<Published, Failure> {
    Published::parse(&answer.body).map_err(|fault| {
        let message = format!("cannot use the cluster-info of {url}: {fault}");
        refusal(message, "check that this is the address and port of the API server")
    })
}

fn not_served<T>(url: &str, answer: &Answer) -> Result<PollResult<T>> {
    let status = answer.status;
    match status {
        // It may still be a proxy whose API server is yet to come.
        404 if !answer.body.starts_with(b"{") => Ok(PollResult::pending(
            "what answers there is no Kubernetes API server; check the port",
        )),
        401 => bail!(refusal(
            format!("{url} takes no anonymous requests, which token discovery needs"),
            "join with --discovery-file, or allow anonymous requests for cluster-info"
        )),
        // Scripts start joins before init has ended.
        403 | 404 => Ok(PollResult::Pending(format!("it is not published yet (status {status})"))),
        _ => Ok(PollResult::Pending(format!("the server answered with status {status}"))),
    }
}

fn check_pins(bundle: &[Certificate], settings: &TokenDiscovery) -> Result<(), Failure> {
    let pins = &settings.ca_cert_hashes;
    if pins.is_empty() || bundle.iter().any(|ca| pins.contains(&ca.pin())) {
        return Ok(());
    }
    // The hash it offered is left out: pasting that in would defeat the pin.
    let url = settings.api_server_endpoint.url();
    let message = format!("the CA of {url} does not match the CA hash that was given");
    Err(refusal(message, format!("check the address, or {NEW_COMMAND_STEP}")))
}
