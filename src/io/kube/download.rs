//! Fetching a file from the web.

use anyhow::{Context, Result, bail, ensure};
use url::{Position, Url};

use super::http::{Http, Trust};

const MOST_REDIRECTS: usize = 10;

/// Fetches an `https` URL that the host's trust store vouches for.
pub async fn download(url: &str) -> Result<Vec<u8>> {
    let mut url = Url::parse(url).context("the address to download is not a URL")?;
    for _ in 0..=MOST_REDIRECTS {
        // A query or user part may hold a secret, so messages show neither.
        let origin = url.origin().ascii_serialization();
        let shown = format!("{origin}{}", url.path());
        ensure!(url.scheme() == "https", "{shown} is not an https URL");
        ensure!(url.username().is_empty(), "{shown}: a user name in the URL is not supported");
        let http = Http::new(&origin, Trust::System)?;
        let answer = http.get(&url[Position::BeforePath..Position::AfterQuery]).await?;
        match (answer.status, answer.location) {
            (200, _) => return Ok(answer.body),
            (300..400, Some(next)) => url = url.join(&next).context("bad redirect")?,
            (status, _) => bail!("{shown} answered with status {status}"),
        }
    }
    bail!("gave up after {MOST_REDIRECTS} redirects")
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
