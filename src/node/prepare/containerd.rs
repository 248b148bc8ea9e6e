//! containerd's settings. Its main file is edited in place, with its comments, because on 1.x an
//! imported file would replace the whole section.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use toml_edit::{DocumentMut, Item, Table, value};

use super::packages::CNI_DIRECTORIES;
use crate::config::CriSocket;
use crate::io::host::cri::{CgroupDriver, RuntimeStatus};
use crate::io::host::{FileMode, Host};
use crate::io::wait::{PollResult, Wait};
use crate::report::error::{Code, Failure};

const UNIT: &str = "containerd";
const SETTINGS: &str = "/etc/containerd/config.toml";
const ORIGINAL: &str = "/etc/containerd/config.toml.before-kubestrap";
const CRI: &str = "io.containerd.grpc.v1.cri";
const LONGEST_START: Duration = Duration::from_secs(60);
/// Those that CNIs such as Flannel expect to find.
const STANDARD_PLUGINS: [&str; 6] =
    ["bandwidth", "bridge", "host-local", "loopback", "portmap", "ptp"];

pub struct Wanted<'a> {
    pub cgroup_driver: CgroupDriver,
    /// `None` on a node in use, whose image stays.
    pub sandbox_image: Option<&'a str>,
}

/// What to set. The rest of the file stays.
#[derive(Default, PartialEq)]
struct Edits<'a> {
    cgroup_driver: Option<CgroupDriver>,
    sandbox_image: Option<&'a str>,
    uses_cni_default: bool,
}

pub async fn prepare(host: &Host, socket: &CriSocket, wanted: &Wanted<'_>) -> Result<()> {
    if !socket.path().ends_with("containerd.sock") {
        host.events().note("the runtime is not containerd, so its settings are left to you");
        return Ok(());
    }
    host.enable_service(UNIT).await?;
    let text = host.read_text(SETTINGS)?.unwrap_or_default();
    let mut document: DocumentMut =
        text.parse().with_context(|| format!("{SETTINGS} is not TOML"))?;
    let had_cri = !enable_cri(&mut document);
    let is_running = host.service_state(UNIT).await?.is_some_and(|it| it.running);
    if had_cri && !is_running {
        restart(host, socket).await?;
    }
    let status = async { host.runtime(socket).await?.status().await }.await.ok();
    let mut edits = Edits::between(status.as_ref(), wanted, provide_plugins(host).await?);
    if has_pods(host, socket).await {
        check(host, socket, wanted.cgroup_driver).await?;
        edits.cgroup_driver = None;
    }
    if had_cri && edits == Edits::default() {
        return Ok(());
    }
    edits.make(&mut document)?;
    let edited = document.to_string();
    if edited != text && !text.is_empty() && !host.exists(ORIGINAL) {
        host.write(ORIGINAL, &text, FileMode::Private)?;
    }
    // A run that was killed after writing the file has yet to restart containerd.
    let is_stale = edits.cgroup_driver.is_some() || edits.sandbox_image.is_some();
    if host.write(SETTINGS, edited, FileMode::Public)? || is_stale {
        restart(host, socket).await?;
        host.events().done(format!("changed {SETTINGS}, and restarted containerd"));
    }
    Ok(())
}

async fn restart(host: &Host, socket: &CriSocket) -> Result<()> {
    host.restart_service(UNIT).await?;
    let poll = async || Ok(PollResult::retry_on_error(host.runtime(socket).await.map(drop)));
    let wait =
        Wait::new(host.events(), UNIT, LONGEST_START).next_step("see `journalctl -u containerd`");
    wait.until_in_effect(poll).await
}

async fn has_pods(host: &Host, socket: &CriSocket) -> bool {
    let pods = async { host.runtime(socket).await?.sandboxes().await };
    pods.await.is_ok_and(|pods| !pods.is_empty())
}

/// Fails if the runtime has Pods under another cgroup driver.
pub async fn check(host: &Host, socket: &CriSocket, driver: CgroupDriver) -> Result<()> {
    let status = async { host.runtime(socket).await?.status().await }.await;
    let has_other_driver = status.is_ok_and(|it| it.cgroup_driver.is_some_and(|now| now != driver));
    if !has_other_driver || !has_pods(host, socket).await {
        return Ok(());
    }
    let message =
        format!("the runtime has Pods, which a change to the {driver} cgroup driver would break");
    bail!(Failure::new(Code::Preflight, message).next_step(
        "reset this node first, or give the KubeletConfiguration the runtime's cgroupDriver"
    ))
}

/// CNIs install into /opt/cni/bin, and Debian's containerd looks elsewhere. Returns whether to point
/// it there: a host that has a network already keeps its directory.
async fn provide_plugins(host: &Host) -> Result<bool> {
    let [default, packaged @ ..] = CNI_DIRECTORIES.map(Path::new);
    if !host.list("/etc/cni/net.d")?.is_empty() {
        return Ok(false);
    }
    for name in STANDARD_PLUGINS {
        let (target, source) = (
            default.join(name),
            packaged.iter().map(|it| it.join(name)).find(|it| host.exists(it)),
        );
        // Copies, since a CNI that replaces a plugin would write through a link into the package's file.
        if let Some(source) = source.filter(|_| !host.exists(&target)) {
            host.install_program(&target, async |out| {
                Ok(std::io::copy(&mut host.open(&source)?, out).map(drop)?)
            })
            .await?;
        }
    }
    Ok(true)
}

/// Returns whether the plugin was disabled, as some packages have it.
fn enable_cri(document: &mut DocumentMut) -> bool {
    let Some(disabled) = document.get_mut("disabled_plugins").and_then(Item::as_array_mut) else {
        return false;
    };
    let before = disabled.len();
    disabled.retain(|name| !matches!(name.as_str(), Some("cri" | CRI)));
    disabled.len() < before
}

impl<'a> Edits<'a> {
    fn between(
        status: Option<&RuntimeStatus>,
        wanted: &Wanted<'a>,
        uses_cni_default: bool,
    ) -> Self {
        let (driver, image) = (
            status.and_then(|it| it.cgroup_driver),
            status.and_then(|it| it.sandbox_image.as_deref()),
        );
        Self {
            cgroup_driver: Some(wanted.cgroup_driver).filter(|it| Some(*it) != driver),
            sandbox_image: wanted.sandbox_image.filter(|it| Some(*it) != image),
            uses_cni_default,
        }
    }

    fn make(&self, document: &mut DocumentMut) -> Result<()> {
        let version = document.get("version").and_then(Item::as_integer);
        if version.unwrap_or(1) < 2 && document.contains_key("plugins") {
            let message = format!(
                "{SETTINGS} has no `version = 2`, so its sections have names that are no longer used"
            );
            bail!(
                Failure::new(Code::Preflight, message)
                    .next_step("start over from `containerd config default`")
            );
        }
        document["version"] = value(version.unwrap_or(2).max(2));
        let is_split = version >= Some(3);
        let runtime = if is_split { "io.containerd.cri.v1.runtime" } else { CRI };
        if let Some(driver) = self.cgroup_driver {
            let runc = ["plugins", runtime, "containerd", "runtimes", "runc"];
            // Once the section is declared, it has no default for this.
            section(document, &runc)?
                .entry("runtime_type")
                .or_insert(value("io.containerd.runc.v2"));
            section(document, &[&runc[..], &["options"]].concat())?
                .insert("SystemdCgroup", value(driver == CgroupDriver::Systemd));
        }
        match self.sandbox_image {
            Some(image) if is_split => {
                section(document, &["plugins", "io.containerd.cri.v1.images", "pinned_images"])?
                    .insert("sandbox", value(image));
            }
            Some(image) => {
                drop(section(document, &["plugins", CRI])?.insert("sandbox_image", value(image)))
            }
            None => {}
        }
        let named = document
            .get("plugins")
            .and_then(|it| it.get(runtime)?.get("cni")?.get("bin_dir")?.as_str());
        if self.uses_cni_default && named.is_some_and(|it| CNI_DIRECTORIES[1..].contains(&it)) {
            section(document, &["plugins", runtime, "cni"])?
                .insert("bin_dir", value(CNI_DIRECTORIES[0]));
        }
        Ok(())
    }
}

/// The table at `path`, which is made if it is missing.
fn section<'a>(
    document: &'a mut DocumentMut,
    path: &[&str],
) -> Result<&'a mut dyn toml_edit::TableLike> {
    let mut table: &mut dyn toml_edit::TableLike = document.as_table_mut();
    for name in path {
        let mut new = Table::new();
        new.set_implicit(true);
        let inner = table.entry(name).or_insert(Item::Table(new)).as_table_like_mut();
        table = inner.with_context(|| format!("`{name}` in {SETTINGS} is not a section"))?;
    }
    Ok(table)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str) -> Result<DocumentMut> {
        let mut document = text.parse()?;
        enable_cri(&mut document);
        let edits = Edits {
            cgroup_driver: Some(CgroupDriver::Systemd),
            sandbox_image: Some("pause:1"),
            uses_cni_default: true,
        };
        edits.make(&mut document)?;
        Ok(document.to_string().parse()?)
    }

    #[test]
    fn each_version_of_the_file_gets_its_own_keys_and_keeps_the_rest() {
        let debian = "version = 2\n# mine\n[plugins.'io.containerd.grpc.v1.cri'.cni]\nbin_dir = '/usr/lib/cni'\n";
        for text in [debian, "", "disabled_plugins = ['cri']"] {
            let document = edited(text).unwrap();
            let cri = &document["plugins"][CRI];
            let runc = &cri["containerd"]["runtimes"]["runc"];
            assert_eq!(runc["options"]["SystemdCgroup"].as_bool(), Some(true));
            assert_eq!(runc["runtime_type"].as_str(), Some("io.containerd.runc.v2"));
            assert_eq!(
                (cri["sandbox_image"].as_str(), document["version"].as_integer()),
                (Some("pause:1"), Some(2))
            );
            assert!(!document.to_string().contains("'cri'"));
            assert_eq!(edited(&document.to_string()).unwrap().to_string(), document.to_string());
        }
        let debian = edited(debian).unwrap().to_string();
        assert!(debian.contains("# mine") && debian.contains("/opt/cni/bin"), "{debian}");

        let plugins = &edited("version = 3").unwrap()["plugins"];
        assert_eq!(
            plugins["io.containerd.cri.v1.images"]["pinned_images"]["sandbox"].as_str(),
            Some("pause:1")
        );
        assert!(
            plugins["io.containerd.cri.v1.runtime"]["containerd"]["runtimes"]["runc"].is_table()
        );
        assert!(edited("[plugins.cri]").is_err());
    }
}
