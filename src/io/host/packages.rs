//! The distribution's packages.

use std::path::Path;

use anyhow::Result;

use super::Host;
use super::programs::output_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PackageManager {
    Apt,
    Dnf,
}

impl Host {
    pub fn package_manager(&self) -> Option<PackageManager> {
        let known = [("apt-get", PackageManager::Apt), ("dnf", PackageManager::Dnf)];
        known.into_iter().find(|(program, _)| self.has_program(program)).map(|(_, it)| it)
    }

    pub async fn install_packages(&self, manager: PackageManager, names: &[&str]) -> Result<()> {
        if self.only_reports(format_args!("install {}", names.join(", "))) {
            return Ok(());
        }
        if manager == PackageManager::Dnf {
            return output_of("dnf", &[&["install", "--assumeyes"], names].concat())
                .await
                .map(drop);
        }
        // An unrelated source that is broken fails the update. The install says whether that matters.
        if let Err(error) = output_of("apt-get", &["update"]).await {
            self.events.detail(error);
        }
        let install = [
            "DEBIAN_FRONTEND=noninteractive",
            "apt-get",
            "install",
            "--yes",
            "--no-install-recommends",
            "--option=DPkg::Lock::Timeout=120",
        ];
        output_of("env", &[&install, names].concat()).await.map(drop)
    }

    pub async fn is_owned_by_package(&self, path: &Path) -> bool {
        let path = path.to_string_lossy();
        let owns =
            async |program, flag| matches!(output_of(program, &[flag, &path]).await, Ok(Some(_)));
        self.exists(&*path) && (owns("dpkg-query", "--search").await || owns("rpm", "-qf").await)
    }
}
