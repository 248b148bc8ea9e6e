use std::fs::File;
use std::io::Write;
use std::path::Path;

use super::*;
use crate::io::host::FileMode;
use crate::report::error::Report;

async fn written(path: &str) -> Vec<u8> {
    let index = r#"{"taken": "2030-01-01T00:00:00Z", "node": "cp1", "revision": 7, "patches": [], "renderedManifests": {},
                    "members": [{"name": "cp1", "peerURLs": ["https://192.0.2.10:2380"]}]}"#;
    let mut file = tempfile::NamedTempFile::new().unwrap();
    let mut writer =
        Writer::new(file.as_file_mut(), &serde_json::from_str(index).unwrap(), "kind: x").unwrap();
    writer.add_file(Path::new(path), b"secret", 0o600).unwrap();
    writer.finish(async |out| Ok(out.write_all(&[7; 700])?)).await.unwrap();
    std::fs::read(file.path()).unwrap()
}

fn opened(bytes: &[u8]) -> anyhow::Result<Archive> {
    let mut file: File = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    Archive::verify(file, Path::new("a.tar"))
}

type Files = Vec<(String, Vec<u8>, FileMode)>;

fn meaning(archive: &Archive) -> (String, Files, Vec<u8>) {
    let mut snapshot = Vec::new();
    archive.copy_snapshot(&mut snapshot).unwrap();
    let files = archive
        .files
        .iter()
        .map(|(path, it)| (path.display().to_string(), it.content.clone(), it.file_mode()));
    (serde_json::to_string(&archive.index).unwrap(), files.collect(), snapshot)
}

#[tokio::test]
async fn what_is_written_reads_back_even_under_a_long_name() {
    let path = format!("/etc/{}/key", "long".repeat(40));
    let (_, files, snapshot) = meaning(&opened(&written(&path).await).unwrap());
    assert_eq!(
        (files, snapshot),
        (vec![(path, b"secret".to_vec(), FileMode::Private)], vec![7; 700])
    );
}

#[test]
fn format_one_opens_whole() {
    let archive = opened(include_bytes!("../../../tests/fixtures/archive-1.tar")).unwrap();
    assert_eq!(
        (archive.index.node.as_str(), archive.index.revision, archive.index.members.len()),
        ("cp1", 7, 1)
    );
    assert_eq!((archive.file("/etc/key").unwrap(), archive.snapshot_bytes), (&b"secret"[..], 700));
}

/// Padding means nothing, so damage there may pass.
#[tokio::test]
async fn no_flipped_or_missing_byte_changes_what_is_read() {
    let whole = written("/etc/key").await;
    let expected = meaning(&opened(&whole).unwrap());
    let mut refused = 0;
    for position in (0..whole.len()).step_by(3) {
        let mut flipped = whole.clone();
        flipped[position] ^= 4;
        for damaged in [&flipped[..], &whole[..position]] {
            match opened(damaged) {
                Ok(archive) => assert_eq!(meaning(&archive), expected, "at {position}"),
                Err(error) => refused += usize::from(Report::from(&error).code.exit_status() == 2),
            }
        }
    }
    assert!(refused > whole.len() / 3, "{refused}");
}

#[tokio::test]
async fn a_newer_format_is_refused_rather_than_misread() {
    let mut bytes = written("/etc/key").await;
    bytes[512] = b'2';
    assert_eq!(opened(&bytes).err().unwrap().to_string(), "a.tar has format 2");
}
