//! Flags with which etcd exits at its start.

use serde_json::Value;

use super::{command_line, image_version, main_container};
use crate::config::Arg;
use crate::config::release::{Minor, Version};
use crate::report::error::{Code, Failure};

/// By the first minor without them. A trailing `-` stands for every flag that starts so.
const REMOVED: [(Minor, &[&str]); 2] = [
    (Minor::new(3, 6), &["enable-v2", "experimental-enable-v2v3", "proxy", "proxy-"]),
    (Minor::new(3, 7), &["experimental-"]),
];
/// The flags that etcd 3.6 has made feature gates.
const GATES: [(&str, &str); 6] = [
    ("experimental-initial-corrupt-check", "InitialCorruptCheck"),
    ("experimental-compact-hash-check-enabled", "CompactHashCheck"),
    ("experimental-stop-grpc-service-on-defrag", "StopGRPCServiceOnDefrag"),
    ("experimental-txn-mode-write-with-shared-buffer", "TxnModeWriteWithSharedBuffer"),
    ("experimental-enable-lease-checkpoint", "LeaseCheckpoint"),
    ("experimental-enable-lease-checkpoint-persist", "LeaseCheckpointPersist"),
];
const PLACES: &str = "etcd.local, the patches or etcd's manifest";

/// Whether one of the two is what etcd 3.6 has renamed the other to.
pub fn is_other_spelling(a: &Arg, b: &Arg) -> bool {
    is_renamed_to(a, b) || is_renamed_to(b, a)
}

fn is_renamed_to(old: &Arg, new: &Arg) -> bool {
    let Some((_, gate)) = GATES.iter().find(|(flag, _)| *flag == old.name) else {
        return old.name.strip_prefix("experimental-") == Some(&new.name);
    };
    let mut gates = new.value.split(',').filter_map(|pair| pair.split('=').next());
    new.name == "feature-gates" && gates.any(|name| name.trim() == *gate)
}

/// Passes a manifest whose image names no version.
pub fn check_etcd_flags(manifest: &Value) -> Result<(), Failure> {
    let (Some(container), Some(version)) = (main_container(manifest), image_version(manifest))
    else {
        return Ok(());
    };
    let (flags, version) = (flags_of(manifest), version.upstream());
    refuse_removed(container, &flags, &version)?;
    let mut pairs = flags.iter().flat_map(|old| flags.iter().map(move |new| (old, new)));
    match pairs.find(|(old, new)| is_renamed_to(old, new)) {
        Some((old, new)) if version.minor() == Minor::new(3, 6) => {
            let message = format!(
                "etcd {version} exits if it has both --{} and its new spelling, {new}",
                old.name
            );
            Err(Failure::new(Code::Preflight, message)
                .next_step(format!("take the old one out of {PLACES}")))
        }
        _ => Ok(()),
    }
}

fn flags_of(manifest: &Value) -> Vec<Arg> {
    let words = command_line(manifest).filter(|word| word.starts_with('-'));
    let flag = |word: &str| {
        let (name, value) = word.split_once('=').unwrap_or((word, "true"));
        Arg::new(name.trim_start_matches('-'), value)
    };
    words.map(flag).collect()
}

/// etcd exits on a flag it does not know. It ignores such a variable, and with it the v2 data.
fn refuse_removed(container: &Value, flags: &[Arg], version: &Version) -> Result<(), Failure> {
    let is_removed = |name: &str| {
        let reached = REMOVED.iter().filter(|(minor, _)| *minor <= version.minor());
        let mut removed = reached.flat_map(|(_, flags)| *flags);
        removed.any(|it| name == *it || (it.ends_with('-') && name.starts_with(it)))
    };
    let removed = flags.iter().filter(|flag| is_removed(&flag.name));
    let mut found: Vec<_> = removed.map(|flag| format!("--{}", flag.name)).collect();
    let serves_v2 = |it: &Value| it["name"] == "ETCD_ENABLE_V2" && it["value"] != "false";
    if is_removed("enable-v2") && container["env"].as_array().into_iter().flatten().any(serves_v2) {
        found.push("ETCD_ENABLE_V2".to_owned());
    }
    if found.is_empty() {
        return Ok(());
    }
    let mut step = format!("take that out of {PLACES}");
    if found.iter().any(|name| name.to_lowercase().contains("v2")) {
        step += ", once `etcdutl check v2store` finds no data of yours in the v2 store";
    }
    let message = format!("etcd {version} no longer has {}", found.join(", "));
    Err(Failure::new(Code::Preflight, message).next_step(step))
}
