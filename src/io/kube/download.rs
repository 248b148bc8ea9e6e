//! Fetching a file from the web.

use std::io::{self, Write};

use anyhow::{Context, Result, bail, ensure};
use http::header;
use http_body_util::BodyExt;
use kube::client::Body;
use tokio::time::timeout;
use url::{Position, Url};

use super::http::{EXCHANGE_TIMEOUT, Http, Trust};

const MOST_REDIRECTS: usize = 10;
const LARGEST_IN_MEMORY: u64 = 4 << 20;

/// Fetches an `https` URL that the host's trust store vouches for.
pub async fn download(url: &str) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    fetch(url, false, LARGEST_IN_MEMORY, |part| body.write_all(part)).await?;
    Ok(body)
}

/// Hands a file of up to `limit` bytes to `store` in parts. The operator's mirror may be plain HTTP.
pub async fn download_to(
    url: &str,
    limit: u64,
    store: impl FnMut(&[u8]) -> io::Result<()>,
) -> Result<()> {
    fetch(url, url.starts_with("http://"), limit, store).await
}

async fn fetch(
    url: &str,
    allows_http: bool,
    limit: u64,
    mut store: impl FnMut(&[u8]) -> io::Result<()>,
) -> Result<()> {
    let mut url = Url::parse(url).context("the address to download is not a URL")?;
    for _ in 0..=MOST_REDIRECTS {
        // A query or user part may hold a secret, so messages show neither.
        let origin = url.origin().ascii_serialization();
        let shown = format!("{origin}{}", url.path());
        ensure!(url.scheme() == "https" || allows_http, "{shown} is not an https URL");
        ensure!(url.username().is_empty(), "{shown}: a user name in the URL is not supported");
        let http = Http::new(&origin, Trust::System)?;
        let response = http.open(&url[Position::BeforePath..Position::AfterQuery]).await?;
        let location = response.headers().get(header::LOCATION).and_then(|it| it.to_str().ok());
        match (response.status().as_u16(), location) {
            (200, _) => {
                let read = read(response.into_body(), limit, &mut store).await;
                return read.with_context(|| format!("cannot download {shown}"));
            }
            (300..400, Some(next)) => url = url.join(next).context("bad redirect")?,
            (status, _) => bail!("{shown} answered with status {status}"),
        }
    }
    bail!("gave up after {MOST_REDIRECTS} redirects")
}

async fn read(
    mut body: Body,
    limit: u64,
    mut store: impl FnMut(&[u8]) -> io::Result<()>,
) -> Result<()> {
    let mut size = 0;
    while let Some(frame) =
        timeout(EXCHANGE_TIMEOUT, body.frame()).await.context("the server fell silent")?
    {
        let part = frame?.into_data().unwrap_or_default();
        size += part.len() as u64;
        ensure!(size <= limit, "it is larger than {limit} bytes");
        store(&part)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn downloads_are_https_only_and_keep_queries_out_of_messages() {
        let error = download("http://127.0.0.1:1/file?key=secret").await.unwrap_err();
        assert_eq!(error.to_string(), "http://127.0.0.1:1/file is not an https URL");
    }
}
