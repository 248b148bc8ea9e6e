//! The files that a component's flags name, and whether its container sees them.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{
    ENCRYPTION_FLAG, command_line, flag_value, main_container_mut, path_on_host, volume_mounts,
};

pub const AUDIT_LOG_FLAG: &str = "audit-log-path";
const SNI_FLAG: &str = "tls-sni-cert-key";
const AUDIT_VOLUME: &str = "kubestrap-audit-log";
/// The API server watches the files of these.
const RELOADED: [&str; 2] = ["authentication-config", "authorization-config"];
const KUBECONFIGS: [&str; 2] = ["controller-manager.conf", "scheduler.conf"];
const ENDINGS_OF_INPUTS: [&str; 5] = ["file", "config", "-key", "-certificate", "-authority"];

/// Each flag that names a file to read, or the audit log, with that file.
pub fn files_of_flags<'a>(manifest: &'a Value) -> Vec<(&'a str, &'a str)> {
    let flags = command_line(manifest).filter_map(|word| word.strip_prefix("--")?.split_once('='));
    let names_file = |(flag, value): &(&str, &str)| {
        let is_input =
            ENDINGS_OF_INPUTS.iter().any(|ending| flag.ends_with(ending)) && *flag != "log-file";
        value.starts_with('/')
            && !value.starts_with("/dev/")
            && (is_input || *flag == AUDIT_LOG_FLAG)
    };
    let files = |(flag, value): (&'a str, &'a str)| match flag {
        // CERTIFICATE,KEY:NAME,NAME
        SNI_FLAG => {
            value.split(':').take(1).flat_map(|it| it.split(',')).map(|it| (flag, it)).collect()
        }
        _ => vec![(flag, value)],
    };
    flags.flat_map(files).filter(names_file).collect()
}

/// The files of settings on the host whose changes the component sees only at its next start.
/// Certificates and the kubeconfigs beside them are renewal's matter.
pub fn files_read_at_start(manifest: &Value) -> Vec<PathBuf> {
    let reloads_keys =
        flag_value(manifest, "encryption-provider-config-automatic-reload") == Some("true");
    let is_read_once = |flag: &str| {
        flag != AUDIT_LOG_FLAG
            && !RELOADED.contains(&flag)
            && !(flag == ENCRYPTION_FLAG && reloads_keys)
    };
    let named = files_of_flags(manifest);
    let mut inside: Vec<_> =
        named.iter().filter(|(flag, _)| is_read_once(flag)).map(|(_, path)| *path).collect();
    // A file that another names, as an admission configuration does, shows only as a volume.
    let read_only = volume_mounts(manifest).filter(|mount| mount["readOnly"] == true);
    let read_only = read_only.filter_map(|mount| mount["mountPath"].as_str());
    let is_unnamed = |at: &&str| named.iter().all(|(_, path)| path != at);
    inside.extend(read_only.filter(|at| is_document(at.as_ref())).filter(is_unnamed));
    let is_credential = |path: &PathBuf| {
        let has_ending = |ending: &&str| path.extension().is_some_and(|it| it == *ending);
        ["crt", "key", "pub", "pem"].iter().any(has_ending)
            || KUBECONFIGS.iter().any(|name| path.ends_with(name))
    };
    let on_host = inside.into_iter().filter_map(|path| path_on_host(manifest, path));
    on_host.filter(|path| !is_credential(path)).collect()
}

pub fn is_document(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json")
}

pub fn is_mounted(manifest: &Value, path: &str) -> bool {
    covering_volume(manifest, path).is_some()
}

pub fn audit_log_volume(manifest: &Value) -> Option<&str> {
    covering_volume(manifest, flag_value(manifest, AUDIT_LOG_FLAG)?)
}

fn covering_volume<'a>(manifest: &'a Value, path: &str) -> Option<&'a str> {
    let covers = |mount: &&Value| {
        mount["mountPath"].as_str().is_some_and(|at| Path::new(path).starts_with(at))
    };
    volume_mounts(manifest).find(covers)?["name"].as_str()
}

/// Without a volume, the audit log goes with its container. Returns a line for the operator if it has added one.
pub fn mount_audit_log(manifest: &mut Value) -> Option<String> {
    let (_, log) =
        files_of_flags(manifest).into_iter().rfind(|(flag, _)| *flag == AUDIT_LOG_FLAG)?;
    let directory = Path::new(log).parent()?.to_owned();
    // The API server could write to all that lies beside the log.
    let is_for_logs = |name: &str| ["log", "audit"].iter().any(|word| name.contains(word));
    let has_only_logs =
        directory.starts_with("/var/log") || is_for_logs(directory.file_name()?.to_str()?);
    if !has_only_logs || is_mounted(manifest, log) {
        return None;
    }
    main_container_mut(manifest)?["volumeMounts"]
        .as_array_mut()?
        .push(json!({"mountPath": directory, "name": AUDIT_VOLUME}));
    let volume =
        json!({"hostPath": {"path": directory, "type": "DirectoryOrCreate"}, "name": AUDIT_VOLUME});
    manifest["spec"]["volumes"].as_array_mut()?.push(volume);
    Some(format!(
        "no volume covers the audit log, so {} is mounted from the host",
        directory.display()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_flags(flags: &[&str]) -> Value {
        let container = json!({"name": "a", "command": flags, "volumeMounts": [{"name": "pki", "mountPath": "/pki"}]});
        json!({"spec": {"containers": [container], "volumes": []}})
    }

    #[test]
    fn only_an_audit_log_that_would_be_lost_gets_a_volume() {
        for (path, volume) in [
            ("/var/log/audit/a.log", Some(AUDIT_VOLUME)),
            ("/pki/a.log", Some("pki")),
            ("/pki2/logs/a.log", Some(AUDIT_VOLUME)),
            ("/etc/kubernetes/a.log", None),
            ("/a.log", None),
            ("/dev/stdout", None),
            ("-", None),
        ] {
            let mut manifest = with_flags(&[&format!("--audit-log-path={path}")]);
            assert_eq!(
                mount_audit_log(&mut manifest).is_some(),
                volume == Some(AUDIT_VOLUME),
                "{path}"
            );
            assert_eq!(audit_log_volume(&manifest), volume, "{path}");
        }
    }

    #[test]
    fn only_settings_that_are_read_once_call_for_a_restart() {
        let mut manifest = with_flags(&[
            "--audit-policy-file=/pki/policy",
            "--authentication-config=/pki/reloaded.yaml",
            "--tls-cert-file=/pki/a.crt",
        ]);
        for path in ["/pki", "/plugin.yaml", "/etc/localtime"] {
            let name = if path == "/pki" { "pki" } else { path };
            let mounts = manifest["spec"]["containers"][0]["volumeMounts"].as_array_mut().unwrap();
            mounts.push(json!({"name": name, "mountPath": path, "readOnly": true}));
            let volumes = manifest["spec"]["volumes"].as_array_mut().unwrap();
            volumes.push(json!({"name": name, "hostPath": {"path": format!("/host{path}")}}));
        }
        assert_eq!(
            files_read_at_start(&manifest),
            ["/host/pki/policy", "/host/plugin.yaml"].map(PathBuf::from)
        );
    }

    #[test]
    fn files_to_read_are_told_from_directories_and_prefixes() {
        let manifest = with_flags(&[
            "--etcd-prefix=/x",
            "--cert-dir=/x",
            "--audit-policy-file=/x",
            "--config=/y",
            "--key-file=",
            "--tls-sni-cert-key=/a.crt,/a.key:a.test,b.test",
        ]);
        let files: Vec<_> = files_of_flags(&manifest).into_iter().map(|(_, file)| file).collect();
        assert_eq!(files, ["/x", "/y", "/a.crt", "/a.key"]);
    }
}
