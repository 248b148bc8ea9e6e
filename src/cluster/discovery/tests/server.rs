//! A TLS server on loopback that answers from a script and keeps the requests it got.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, mpsc};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub type Ca = CertifiedIssuer<'static, KeyPair>;

pub fn ca_valid_from(year: i32) -> Ca {
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.distinguished_name.push(DnType::CommonName, "kubernetes");
    parameters.not_before = rcgen::date_time_ymd(year, 1, 1);
    Ca::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

pub struct Server {
    pub address: SocketAddr,
    pub requests: mpsc::Receiver<String>,
}

impl Server {
    /// The last of `answers` is repeated.
    pub fn start(ca: &Ca, answers: Vec<(u16, String)>) -> Self {
        let key = KeyPair::generate().unwrap();
        let parameters = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        let chain = vec![parameters.signed_by(&key, ca).unwrap().into()];
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let config = Arc::new(config.with_single_cert(chain, key.into()).unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, (sender, requests)) = (listener.local_addr().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            for (index, stream) in listener.incoming().flatten().enumerate() {
                let connection = ServerConnection::new(config.clone()).unwrap();
                let answer = &answers[index.min(answers.len() - 1)];
                // A client that distrusts us hangs up, which is what some tests are after.
                let _ = serve(StreamOwned::new(connection, stream), answer, &sender);
            }
        });
        Self { address, requests }
    }
}

fn serve(
    mut stream: StreamOwned<ServerConnection, TcpStream>,
    (status, body): &(u16, String),
    requests: &mpsc::Sender<String>,
) -> io::Result<()> {
    let (mut reader, mut request) = (BufReader::new(&mut stream), String::new());
    while reader.read_line(&mut request)? > "\r\n".len() {}
    let _ = requests.send(request.to_lowercase());
    let head =
        format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}", body.len());
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
    stream.flush()
}
