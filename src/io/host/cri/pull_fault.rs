//! Why a pull has failed, going by the runtime's words.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PullFault {
    Credentials,
    UnknownCa,
    Certificate,
    PlainHttp,
    Unreachable,
    NoSuchImage,
    Other,
}

/// In containerd's words and in CRI-O's. The first that fits counts.
const SIGNS: [(PullFault, &[&str]); 6] = [
    (PullFault::UnknownCa, &["certificate signed by unknown authority"]),
    (PullFault::Certificate, &["x509: "]),
    (PullFault::PlainHttp, &["server gave http response to https client"]),
    (
        PullFault::Credentials,
        &[
            "unauthorized",
            "403 forbidden",
            "authorization failed",
            "authentication required",
            "access denied",
            "denied: ",
        ],
    ),
    (PullFault::Unreachable, &["dial tcp"]),
    (PullFault::NoSuchImage, &[": not found", "manifest unknown", "name unknown"]),
];

impl PullFault {
    pub fn of(error: &anyhow::Error) -> Self {
        let words = error.root_cause().to_string().to_lowercase();
        let found = SIGNS.iter().find(|(_, signs)| signs.iter().any(|sign| words.contains(sign)));
        found.map_or(Self::Other, |(fault, _)| *fault)
    }

    pub fn may_pass(self) -> bool {
        matches!(self, Self::Unreachable | Self::Other)
    }

    /// Whether every image of that registry meets it. Access may be granted by repository.
    pub fn is_of_the_registry(self) -> bool {
        !matches!(self, Self::Credentials | Self::NoSuchImage | Self::Other)
    }

    pub fn fix(self, registry: &str, is_containerd: bool) -> String {
        let hosts = format!("/etc/containerd/certs.d/{registry}/hosts.toml");
        let is_read = "containerd's config_path must name /etc/containerd/certs.d";
        match (self, is_containerd) {
            (Self::Credentials, true) => format!(
                "give containerd a user and password for {registry}, as an Authorization header in {hosts} ({is_read}); it does not read Docker's login"
            ),
            (Self::Credentials, false) => {
                format!("give the runtime a user and password for {registry}: for CRI-O, in its global_auth_file")
            }
            (Self::UnknownCa, true) => format!("name the registry's CA as `ca` in {hosts} ({is_read})"),
            (Self::UnknownCa, false) => {
                format!("give the runtime the registry's CA: for CRI-O, as /etc/containers/certs.d/{registry}/ca.crt")
            }
            (Self::Certificate, _) => {
                "check this host's clock, and the names and dates in the registry's certificate".to_owned()
            }
            (Self::PlainHttp, true) => format!("name it as http://{registry} in {hosts} ({is_read})"),
            (Self::PlainHttp, false) => {
                "mark the registry as insecure: for CRI-O, in /etc/containers/registries.conf".to_owned()
            }
            (Self::NoSuchImage, _) => "check the version and imageRepository, or import the image".to_owned(),
            (Self::Unreachable | Self::Other, _) => {
                "check the version, imageRepository and the runtime's way to the registry, or import the image".to_owned()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::PullFault::{self, *};

    #[test]
    fn only_what_may_pass_is_tried_again() {
        for (words, fault) in [
            ("unexpected status from HEAD request: 401 Unauthorized", Credentials),
            ("pull access denied: authorization failed: no basic auth credentials", Credentials),
            (
                "tls: failed to verify certificate: x509: certificate signed by unknown authority",
                UnknownCa,
            ),
            ("x509: certificate has expired or is not yet valid", Certificate),
            ("http: server gave HTTP response to HTTPS client", PlainHttp),
            ("r.test/etcd:9: not found", NoSuchImage),
            ("dial tcp 192.0.2.1:443: connect: connection refused", Unreachable),
            ("unexpected EOF", Other),
        ] {
            assert_eq!(PullFault::of(&anyhow::anyhow!(words)), fault);
            assert_eq!(fault.may_pass(), words.contains("dial") || words.contains("EOF"));
        }
    }
}
