//! Reading an archive. Nothing is handed out before every checksum has been compared.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use sha2::Digest;

use super::{
    CONFIGURATION, FILES, FORMAT, INDEX, Index, MOST_SMALL_BYTES, SNAPSHOT, SUMS, Summing,
};
use crate::io::host::FileMode;
use crate::report::error::{Code, Failure};

const BUFFER_BYTES: usize = 256 << 10;

pub struct Archive {
    pub index: Index,
    pub configuration: String,
    /// By absolute path.
    pub files: BTreeMap<PathBuf, SavedFile>,
    pub snapshot_bytes: u64,
    snapshot_start: u64,
    /// A snapshot ends with one, and a member's database does not.
    has_checksum: bool,
    file: File,
}

#[derive(Clone)]
pub struct SavedFile {
    pub content: Vec<u8>,
    pub mode: u32,
}

impl SavedFile {
    pub fn private(content: Vec<u8>) -> Self {
        Self { content, mode: 0o600 }
    }

    pub fn file_mode(&self) -> FileMode {
        if self.mode & 0o004 == 0 { FileMode::Private } else { FileMode::Public }
    }

    pub fn is_executable(&self) -> bool {
        self.mode & 0o100 != 0
    }
}

impl Archive {
    pub fn verify(mut file: File, name: &Path) -> Result<Self> {
        let name = name.display();
        let refusal = |fault: &str, step| {
            Failure::new(Code::Preflight, format!("{name} {fault}")).next_step(step)
        };
        match format_of(&mut file) {
            Some(format) if format == FORMAT.1 => {}
            Some(format) if format.trim().parse::<u32>().is_ok() => {
                bail!(refusal(&format!("has format {}", format.trim()), "use a newer kubestrap"))
            }
            _ => bail!(refusal(
                "is not an archive from `etcd snapshot`, or its start is damaged",
                "uncompress it if it is compressed; a bare etcd snapshot needs `etcdutl snapshot restore`"
            )),
        }
        Self::read(file).map_err(|error| {
            let step = "use another copy or an earlier snapshot; nothing was changed";
            refusal(&format!("is damaged: {error:#}"), step).into()
        })
    }

    /// For a snapshot that is a file of its own.
    pub fn from_parts(
        index: Index,
        files: BTreeMap<PathBuf, SavedFile>,
        snapshot: File,
        has_checksum: bool,
    ) -> Result<Self> {
        let configuration = index.recorded_configuration.clone().unwrap_or_default();
        let snapshot_bytes = snapshot.metadata()?.len();
        Ok(Self {
            index,
            configuration,
            files,
            snapshot_bytes,
            snapshot_start: 0,
            has_checksum,
            file: snapshot,
        })
    }

    pub fn file(&self, path: impl AsRef<Path>) -> Result<&[u8]> {
        let missing = || format!("the archive has no {}", path.as_ref().display());
        Ok(&self.files.get(path.as_ref()).with_context(missing)?.content)
    }

    /// The tool that restores it compares etcd's own checksum, at its end, once more.
    pub fn copy_snapshot(&self, out: &mut impl Write) -> Result<()> {
        let mut file = &self.file;
        file.seek(SeekFrom::Start(self.snapshot_start))?;
        let mut summing = Summing::new(&mut *out);
        io::copy(&mut file.take(self.snapshot_bytes), &mut summing)
            .context("cannot unpack the snapshot")?;
        if !self.has_checksum {
            let checksum = summing.1.finalize();
            out.write_all(&checksum).context("cannot unpack the snapshot")?;
        }
        Ok(())
    }

    fn read(mut file: File) -> Result<Self> {
        file.rewind()?;
        let mut small = BTreeMap::new();
        let mut snapshot = None;
        let mut sums = String::new();
        let mut held = 0;
        let mut tar = tar::Archive::new(BufReader::with_capacity(BUFFER_BYTES, &file));
        for entry in tar.entries()? {
            let mut entry =
                entry.map_err(|_| anyhow!("an entry's header is broken or cut short"))?;
            let name = String::from_utf8(entry.path_bytes().into_owned())?;
            if name == SNAPSHOT {
                snapshot = Some((entry.raw_file_position(), entry.size()));
                let mut summing = Summing::new(io::sink());
                ensure!(io::copy(&mut entry, &mut summing)? == entry.size(), "it is cut short");
                sums += &summing.line(&name);
                continue;
            }
            held += entry.size();
            ensure!(held <= MOST_SMALL_BYTES, "{name} is too large");
            let mut summing = Summing::new(Vec::new());
            io::copy(&mut entry, &mut summing)?;
            let mode = entry.header().mode()?;
            let content = std::mem::take(&mut summing.0);
            if name != SUMS {
                sums += &summing.line(&name);
            }
            small.insert(name, SavedFile { content, mode });
        }
        let mut take = |name: &str| {
            small.remove(name).with_context(|| format!("it is cut short, or lacks {name}"))
        };
        compare(&sums, &String::from_utf8_lossy(&take(SUMS)?.content))?;
        let index: Index = serde_json::from_slice(&take(INDEX)?.content).context(INDEX)?;
        let configuration = String::from_utf8(take(CONFIGURATION)?.content)?;
        let (snapshot_start, snapshot_bytes) = snapshot.context("it holds no snapshot")?;
        let mut files = BTreeMap::new();
        for (name, mut saved) in small {
            let Ok(path) = Path::new(&name).strip_prefix(FILES) else { continue };
            ensure!(
                path.components().all(|part| matches!(part, Component::Normal(_))),
                "{name} is no plain path"
            );
            // Nothing tells whether its directory kept others out.
            if index.directory_modes.is_empty() {
                saved.mode &= 0o700;
            }
            files.insert(Path::new("/").join(path), saved);
        }
        Ok(Self {
            index,
            configuration,
            files,
            snapshot_bytes,
            snapshot_start,
            has_checksum: true,
            file,
        })
    }
}

fn format_of(file: &mut File) -> Option<String> {
    file.rewind().ok()?;
    let mut tar = tar::Archive::new(file);
    let first = tar.entries().ok()?.next()?.ok()?;
    if *first.path_bytes() != *FORMAT.0.as_bytes() {
        return None;
    }
    io::read_to_string(first.take(16)).ok()
}

fn compare(found: &str, listed: &str) -> Result<()> {
    match found.lines().find(|line| !listed.lines().any(|other| other == *line)) {
        Some(line) => {
            bail!("{} does not match its checksum", line.split_once("  ").unwrap_or_default().1)
        }
        None => ensure!(found == listed, "it lacks a file that {SUMS} lists"),
    }
    Ok(())
}
