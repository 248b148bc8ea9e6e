//! Finding the runtime's socket, and saying why one does not answer.

use std::io::ErrorKind;
use std::os::unix::net::UnixStream;

use anyhow::Result;

use crate::config::CriSocket;
use crate::io::host::Host;
use crate::report::error::{Code, Failure};

const USUAL_SOCKETS: [&str; 3] =
    ["/var/run/containerd/containerd.sock", "/var/run/crio/crio.sock", "/var/run/cri-dockerd.sock"];

impl Host {
    /// The one usual socket that a runtime listens on; containerd's if there is none.
    pub fn detect_cri_socket(&self) -> Result<CriSocket> {
        detect_among(&USUAL_SOCKETS)
    }
}

fn detect_among(paths: &[&str]) -> Result<CriSocket> {
    // A stopped runtime's leftover file does not count; a socket closed to this user does.
    let listens = |path: &&&str| match UnixStream::connect(path) {
        Ok(_) => true,
        Err(error) => {
            error.kind() == ErrorKind::PermissionDenied && std::path::Path::new(path).exists()
        }
    };
    let found: Vec<&str> = paths.iter().filter(listens).copied().collect();
    match found[..] {
        [] => Ok(CriSocket::default()),
        [only] => Ok(only.parse()?),
        _ => {
            let sockets = found.join(", unix://");
            let message = format!("this host runs several container runtimes: unix://{sockets}");
            Err(Failure::new(Code::Usage, message)
                .next_step("choose one with --cri-socket, or criSocket in the configuration")
                .into())
        }
    }
}

/// gRPC reports all of these as one "transport error".
pub(super) async fn probe(socket: &CriSocket) -> Result<(), Failure> {
    let Err(error) = tokio::net::UnixStream::connect(socket.path()).await else { return Ok(()) };
    let unit = match socket.path().file_stem().and_then(|stem| stem.to_str()) {
        Some("crio") => "crio",
        Some("cri-dockerd") => "cri-docker",
        _ => "containerd",
    };
    let start = format!("start it (`systemctl enable --now {unit}`)");
    let (why, step) = match error.kind() {
        ErrorKind::NotFound => (
            format!("the socket does not exist, so {unit} is stopped or not installed"),
            format!("{start}, or name another socket with --cri-socket"),
        ),
        ErrorKind::ConnectionRefused => {
            (format!("the connection was refused, so {unit} is stopped"), start)
        }
        ErrorKind::PermissionDenied => ("permission denied".into(), "run this as root".into()),
        _ => (error.to_string(), format!("see `systemctl status {unit}`")),
    };
    let message = format!("cannot reach the container runtime at {socket}: {why}");
    Err(Failure::new(Code::Failed, message).next_step(step))
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::{UnixDatagram, UnixListener};

    use super::*;

    #[test]
    fn one_listening_socket_is_chosen_and_two_are_named() {
        let scratch = tempfile::tempdir().unwrap();
        let [a, b] = ["a", "b"].map(|name| format!("{}/{name}.sock", scratch.path().display()));
        assert_eq!(detect_among(&[&a, &b]).unwrap(), CriSocket::default());
        let _b = UnixListener::bind(&b).unwrap();
        assert_eq!(detect_among(&[&a, &b]).unwrap(), b.parse().unwrap());
        let _a = UnixListener::bind(&a).unwrap();
        let refusal = detect_among(&[&a, &b]).unwrap_err().to_string();
        assert!(refusal.contains(&format!("unix://{a}, unix://{b}")), "{refusal}");
    }

    #[tokio::test]
    async fn a_missing_socket_and_a_dead_one_are_told_apart() {
        let scratch = tempfile::tempdir().unwrap();
        let socket: CriSocket = format!("{}/crio.sock", scratch.path().display()).parse().unwrap();
        let missing = probe(&socket).await.unwrap_err().to_string();
        assert!(missing.contains(&format!("{socket}: the socket does not exist")), "{missing}");
        drop(UnixDatagram::bind(socket.path()).unwrap());
        let dead = probe(&socket).await.unwrap_err().to_string();
        assert!(dead.ends_with("refused, so crio is stopped"), "{dead}");
    }
}
