//! Which certificate a server shows.

use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use kube::client::ConfigExt;
use rustls::ClientConnection;

use super::{Host, blocking};
use crate::io::kube::{Http, Trust};

const TIMEOUT: Duration = Duration::from_secs(2);

impl Host {
    /// In DER. Any certificate is accepted, since nothing is sent after the handshake.
    pub async fn served_certificate(&self, server: SocketAddr) -> Result<Vec<u8>> {
        let shown = blocking::within(TIMEOUT, move || handshake(server)).await;
        shown
            .unwrap_or_else(|| Err(anyhow!("no answer")))
            .with_context(|| format!("TLS with {server}"))
    }
}

fn handshake(server: SocketAddr) -> Result<Vec<u8>> {
    let config = Http::trusting(&format!("https://{server}"), Trust::Anyone)?;
    let mut connection =
        ClientConnection::new(config.rustls_client_config()?.into(), server.ip().into())?;
    let mut stream = TcpStream::connect_timeout(&server, TIMEOUT)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    // etcd refuses a client without a certificate, but only after showing its own.
    let ending = connection.complete_io(&mut stream);
    match connection.peer_certificates() {
        Some([own, ..]) => Ok(own.to_vec()),
        _ => Err(ending.err().map_or_else(|| anyhow!("it showed no certificate"), Into::into)),
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::sync::Arc;

    use rustls::pki_types::PrivateKeyDer;
    use rustls::server::WebPkiClientVerifier;
    use rustls::{RootCertStore, ServerConfig, ServerConnection};

    use super::*;

    #[test]
    fn a_server_that_demands_a_client_certificate_still_shows_its_own() {
        let own = rcgen::generate_simple_self_signed(["a.test".to_owned()]).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        for version in rustls::ALL_VERSIONS {
            let mut roots = RootCertStore::empty();
            roots.add(own.cert.der().clone()).unwrap();
            let verifier =
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                    .build()
                    .unwrap();
            let key = PrivateKeyDer::try_from(own.signing_key.serialize_der()).unwrap();
            let config = ServerConfig::builder_with_provider(provider.clone())
                .with_protocol_versions(&[version])
                .unwrap()
                .with_client_cert_verifier(verifier)
                .with_single_cert(vec![own.cert.der().clone()], key)
                .unwrap();
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let address = listener.local_addr().unwrap();
            let server = std::thread::spawn(move || {
                let mut connection = ServerConnection::new(config.into()).unwrap();
                connection.complete_io(&mut listener.accept().unwrap().0)
            });
            assert_eq!(handshake(address).unwrap(), own.cert.der().to_vec());
            assert!(server.join().unwrap().is_err());
        }
    }
}
