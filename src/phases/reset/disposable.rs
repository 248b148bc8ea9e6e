//! Refuses to empty a directory that plainly holds more than Kubernetes' files.

use std::path::Path;

use anyhow::Result;

use crate::io::host::Host;
use crate::report::error::{Code, Failure};

/// Neither these nor anything that contains them.
const SHARED: &str = "/etc/kubernetes/manifests /etc/pki/ca-trust /etc/pki/tls/certs \
    /etc/pki/tls/private /etc/ssh /etc/ssl/certs /etc/ssl/private /etc/systemd/system /home /media \
    /mnt /opt /root /run /srv /tmp /usr/local/bin /usr/local/etc /usr/local/share /usr/share \
    /var/backups /var/cache /var/lib/containerd /var/lib/docker /var/log /var/run /var/tmp";

/// Nor anything inside these.
const SYSTEM: &str = "/bin /boot /dev /lib /lib64 /proc /sbin /sys /usr/bin /usr/include /usr/lib /usr/lib64 /usr/sbin";

/// `role` says where the path came from.
pub fn require(host: &Host, directory: &Path, role: &str) -> Result<(), Failure> {
    let refuse = |why: String| {
        let message = format!("will not empty {role}, {}: {why}", directory.display());
        Err(Failure::new(Code::InvalidConfiguration, message))
    };
    if !directory.is_absolute() {
        return refuse("it is not an absolute path".to_owned());
    }
    match host.real_directory(directory) {
        Err(error) => refuse(format!("{error:#}")),
        _ if is_shared(directory) => refuse("it holds more than that".to_owned()),
        Ok(Some(real)) if is_shared(&real) => refuse(format!("it is really {}", real.display())),
        Ok(_) => Ok(()),
    }
}

fn is_shared(directory: &Path) -> bool {
    SHARED.split(' ').any(|shared| Path::new(shared).starts_with(directory))
        || SYSTEM.split(' ').any(|system| directory.starts_with(system))
        || directory.parent() == Some(Path::new("/home"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::events::Recorder;

    #[test]
    fn system_directories_are_shared_and_kubernetes_own_are_not() {
        for shared in
            ["/", "/etc/", "/etc/kubernetes", "/var/lib", "/usr", "/usr/lib/x", "/home/me"]
        {
            assert!(is_shared(Path::new(shared)), "{shared}");
        }
        for own in ["/etc/kubernetes/pki", "/var/lib/etcd", "/mnt/etcd", "/home/me/pki", "/etcd"] {
            assert!(!is_shared(Path::new(own)), "{own}");
        }
    }

    #[test]
    fn a_link_or_a_relative_path_does_not_get_past_the_guard() {
        let (scratch, host) = (tempfile::tempdir().unwrap(), Host::new(&Recorder::start().0));
        let link = scratch.path().join("pki");
        assert!(require(&host, &link, "it").is_ok());
        std::os::unix::fs::symlink("/etc", &link).unwrap();
        assert!(require(&host, &link, "it").unwrap_err().to_string().ends_with("really /etc"));
        assert!(require(&host, Path::new("pki"), "it").is_err());
    }
}
