//! Confirming that a component serves the certificate that is in its file.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use url::Url;

use crate::components::static_pods::{self, Component};
use crate::io::host::Host;
use crate::io::wait::{PollResult, Wait};
use crate::pki::Certificate;

/// Of this node's API server and etcd. Both read a new one without a restart.
pub async fn await_served_certificates(host: &Host, limit: Duration) -> Result<()> {
    for (component, flag) in
        [(Component::Etcd, "cert-file"), (Component::ApiServer, "tls-cert-file")]
    {
        let Some(manifest) = static_pods::read(host, component)? else { continue };
        let file = static_pods::flag_value(&manifest, flag)
            .and_then(|it| static_pods::path_on_host(&manifest, it));
        let Some(file) = file else { continue };
        let url = match static_pods::flag_value(&manifest, "advertise-client-urls") {
            Some(urls) => urls.split(',').next().unwrap_or(urls).to_owned(),
            None => static_pods::health_url(&manifest)?,
        };
        let server =
            address_of(&url).with_context(|| format!("cannot tell where {component} serves"))?;
        let wanted = Certificate::parse_bundle(&host.require(&file)?)?.remove(0);
        let poll = async || {
            Ok(match host.served_certificate(server).await {
                Ok(served) if served == wanted.der() => PollResult::Ready(()),
                Ok(_) => PollResult::pending("it serves another one"),
                Err(error) => PollResult::pending(format!("{error:#}")),
            })
        };
        Wait::new(host.events(), format!("{component} to serve {}", file.display()), limit)
            .until_in_effect(poll)
            .await?;
        host.events().step(format!(
            "{component} serves {}, valid until {}",
            file.display(),
            wanted.not_after
        ));
    }
    Ok(())
}

fn address_of(url: &str) -> Option<SocketAddr> {
    Url::parse(url).ok()?.socket_addrs(|| None).ok()?.first().copied()
}
