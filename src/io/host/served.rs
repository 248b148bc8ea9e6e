//! Which certificate a server shows.

use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, Error, SignatureScheme,
};

use super::{Host, blocking};

const TIMEOUT: Duration = Duration::from_secs(2);

impl Host {
    /// In DER. The handshake is broken off once it has been seen, so nothing is trusted or sent.
    pub async fn served_certificate(&self, server: SocketAddr) -> Result<Vec<u8>> {
        let shown = blocking::within(TIMEOUT, move || begin_handshake(server)).await;
        shown
            .unwrap_or_else(|| Err(anyhow!("no answer")))
            .with_context(|| format!("TLS with {server}"))
    }
}

fn begin_handshake(server: SocketAddr) -> Result<Vec<u8>> {
    let recorder = Arc::new(CertificateRecorder::default());
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let config = config.dangerous().with_custom_certificate_verifier(recorder.clone());
    let mut connection =
        ClientConnection::new(config.with_no_client_auth().into(), server.ip().into())?;
    let mut stream = TcpStream::connect_timeout(&server, TIMEOUT)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    let ending = connection.complete_io(&mut stream);
    match recorder.0.get() {
        Some(der) => Ok(der.clone()),
        None => Err(ending.err().map_or_else(|| anyhow!("it showed no certificate"), Into::into)),
    }
}

/// Notes the certificate, and accepts none.
#[derive(Debug, Default)]
struct CertificateRecorder(OnceLock<Vec<u8>>);

fn refusal<T>() -> Result<T, Error> {
    Err(CertificateError::ApplicationVerificationFailure.into())
}

impl ServerCertVerifier for CertificateRecorder {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.0.get_or_init(|| own.to_vec());
        refusal()
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        refusal()
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        refusal()
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        rustls::crypto::aws_lc_rs::default_provider()
            .signature_verification_algorithms
            .supported_schemes()
    }
}
