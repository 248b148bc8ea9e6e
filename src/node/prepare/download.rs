//! Downloading a kubelet, and verifying it against the checksum beside it.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest;

use crate::config::release::Version;
use crate::io::kube::download_to;
use crate::report::error::{Code, Failure};

const LONGEST_CHECKSUM: u64 = 1000;
const LARGEST_PROGRAM: u64 = 1 << 30;

pub struct KubeletDownload<'a> {
    /// `kubernetesDownloads`.
    pub root: &'a str,
    pub version: &'a Version,
    pub architecture: String,
}

impl KubeletDownload<'_> {
    pub async fn write_to(&self, file: &mut impl Write) -> Result<()> {
        let (url, published) = (self.url(), self.checksum().await?);
        let mut hash = digest::Context::new(&digest::SHA256);
        let store = |part: &[u8]| {
            hash.update(part);
            file.write_all(part)
        };
        download_to(&url, LARGEST_PROGRAM, store)
            .await
            .map_err(|error| self.unavailable(&error))?;
        let message = format!("{url} does not match its checksum, so it is not installed");
        ensure!(
            hex::encode(hash.finish()) == published,
            Failure::new(Code::Failed, message).next_step("repair the mirror, and run this again")
        );
        Ok(())
    }

    pub async fn checksum(&self) -> Result<String> {
        let (url, mut text) = (format!("{}.sha256", self.url()), Vec::new());
        download_to(&url, LONGEST_CHECKSUM, |part| text.write_all(part))
            .await
            .map_err(|error| self.unavailable(&error))?;
        let digest =
            String::from_utf8_lossy(&text).split_whitespace().next().map(str::to_lowercase);
        digest.filter(|it| it.len() == 64).with_context(|| format!("{url} holds no SHA-256"))
    }

    fn url(&self) -> String {
        let Self { root, version, architecture } = self;
        format!("{}/release/{version}/bin/linux/{architecture}/kubelet", root.trim_end_matches('/'))
    }

    fn unavailable(&self, error: &anyhow::Error) -> Failure {
        Failure::new(
            Code::Preflight,
            format!("cannot download kubelet {}: {error:#}", self.version),
        )
        .next_step("check the version and kubernetesDownloads, or install that kubelet yourself")
    }
}
