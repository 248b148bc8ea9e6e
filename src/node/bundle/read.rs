//! Reading a bundle. All of it is verified before any of it is handed out.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Mutex, mpsc};
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::contents::{
    BLOBS, Blob, BundledImage, CHECKSUM, CONTENTS, Contents, Digest, FORMAT_VERSION, INDEX, LAYOUT,
    Manifest,
};
use super::write::{BLOCK, Hasher, Writer};
use crate::io::host::Host;
use crate::io::host::cri::{Content, Images};
use crate::report::error::{Code, Failure};

/// For `bundle.json` and for an image's manifest, which are read whole.
const LARGEST_DOCUMENT: u64 = 4 << 20;
const MOST_ENTRIES: usize = 100_000;
/// With its envelope, it fits containerd's buffers of 1 MiB.
const PART: usize = 1000 << 10;
const HASHED_AT_ONCE: usize = 4;

pub struct Bundle {
    pub contents: Contents,
    file: File,
    /// Where each entry's content is in the file.
    entries: HashMap<String, Range<u64>>,
}

impl Bundle {
    pub fn open(host: &Host, path: &Path) -> Result<Self> {
        let file =
            host.open(path).map_err(|error| Failure::new(Code::Usage, format!("{error:#}")))?;
        let mut bundle = Self { contents: Contents::default(), file, entries: HashMap::new() };
        let refuse = |problem: String| {
            Failure::new(
                Code::Preflight,
                format!("{} cannot be used as a bundle: {problem}", path.display()),
            )
            .next_step("copy it again, or make it anew with `kubestrap bundle create`")
        };
        bundle.read_entries().map_err(|error| refuse(format!("{error:#}")))?;
        bundle.read_contents().map_err(|error| match error.downcast::<Failure>() {
            Ok(failure) => failure,
            Err(error) => refuse(format!("{error:#}")),
        })?;
        let problems = bundle.problems(host)?;
        if !problems.is_empty() {
            bail!(refuse(format!("it is damaged or incomplete:\n{}", problems.join("\n"))));
        }
        Ok(bundle)
    }

    pub fn copy(&self, blob: &Blob, out: &mut dyn Write) -> Result<()> {
        self.copy_place(self.place_of(blob)?, out)
    }

    /// A bundle of its own, with only `part` of these contents.
    pub fn write_part(&self, part: &Contents, out: &mut dyn Write) -> Result<()> {
        let mut writer = Writer::new(out);
        for blob in part.kubelets.iter().map(|it| &it.blob).chain(&self.image_blobs(part)?) {
            if writer.begin(blob)? {
                self.parts(self.place_of(blob)?).try_for_each(|part| writer.write(&part?))?;
                writer.end()?;
            }
        }
        writer.finish(part)
    }

    /// The images of `part`.
    pub fn for_runtime(&self, part: &Contents) -> Result<Images<'_>> {
        let content = |blob: &Blob| {
            let parts = Box::new(self.parts(self.place_of(blob)?));
            Ok(Content { digest: blob.digest.to_string(), size: blob.size, parts })
        };
        let blobs = self.image_blobs(part)?.iter().map(content).collect::<Result<_>>()?;
        let mut index = Vec::new();
        Writer::new(&mut index).finish_with_index(part)?;
        Ok(Images { blobs, index })
    }

    /// Each once, although images share layers.
    fn image_blobs(&self, part: &Contents) -> Result<Vec<Blob>> {
        let (mut blobs, mut seen) = (Vec::new(), HashSet::new());
        for image in &part.images {
            blobs.extend(self.blobs_of(image)?);
        }
        blobs.retain(|it| seen.insert(it.digest.clone()));
        Ok(blobs)
    }

    fn read_entries(&mut self) -> Result<()> {
        ensure!(!self.file.metadata()?.is_dir(), "it is a directory");
        let (length, mut end) = (self.file.metadata()?.len(), 0);
        let mut archive = tar::Archive::new(&self.file);
        // The library's message would quote the header, which may be any bytes.
        for entry in archive.entries_with_seek().context("it is no file")? {
            let Ok(entry) = entry else {
                bail!("it is compressed, no tar, or damaged or cut short at byte {end}")
            };
            let name =
                String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").to_owned();
            let place =
                entry.raw_file_position()..entry.raw_file_position().saturating_add(entry.size());
            ensure!(place.end <= length, "it is cut short within {name:?}");
            end = place.end.next_multiple_of(BLOCK).min(length);
            self.require_zeros(place.end..end)?;
            if entry.header().entry_type().is_dir() {
                continue;
            }
            let is_blob = name
                .strip_prefix(BLOBS)
                .is_some_and(|it| Digest::try_from(format!("sha256:{it}")).is_ok());
            let is_known = is_blob || [CONTENTS, CHECKSUM, INDEX, LAYOUT.0].contains(&&*name);
            ensure!(
                is_known && entry.header().entry_type().is_file(),
                "it has the entry {name:?}, which no bundle has"
            );
            ensure!(
                self.entries.len() < MOST_ENTRIES,
                "it has more than the limit of {MOST_ENTRIES} entries"
            );
            ensure!(self.entries.insert(name.clone(), place).is_none(), "it has {name} twice");
        }
        ensure!(length - end >= 2 * BLOCK, "it is cut short at byte {length}");
        self.require_zeros(end..length)
    }

    fn require_zeros(&self, place: Range<u64>) -> Result<()> {
        for part in self.parts(place.clone()) {
            ensure!(
                part?.iter().all(|it| *it == 0),
                "it is damaged after byte {}, between its entries",
                place.start
            );
        }
        Ok(())
    }

    fn read_contents(&mut self) -> Result<()> {
        let text = self.document(CONTENTS)?;
        ensure!(
            self.document(CHECKSUM)? == Digest::of(&text).hex().as_bytes(),
            "{CONTENTS} does not match its checksum"
        );
        let mut document: Value = serde_json::from_slice(&text).context(CONTENTS)?;
        let version = document["formatVersion"]
            .as_u64()
            .with_context(|| format!("{CONTENTS} has no formatVersion"))?;
        if version > FORMAT_VERSION.into() {
            let message = format!(
                "the bundle has format version {version}, and this kubestrap reads {FORMAT_VERSION}"
            );
            bail!(Failure::new(Code::Preflight, message).next_step("use a newer kubestrap"));
        }
        self.contents = serde_json::from_value(document["contents"].take()).context(CONTENTS)?;
        ensure!(self.document(LAYOUT.0)? == LAYOUT.1.as_bytes(), "{} is damaged", LAYOUT.0);
        let index = self.document(INDEX)?;
        if index != self.contents.index().as_bytes() {
            let is_named = |it: &&BundledImage| {
                String::from_utf8_lossy(&index).contains(&format!("\"{}\"", it.name))
            };
            let lacking = self.contents.images.iter().find(|it| !is_named(it));
            bail!(
                "{INDEX} {}",
                lacking
                    .map_or("is damaged".to_owned(), |it| format!("lacks the image {}", it.name))
            );
        }
        Ok(())
    }

    /// A line for each image, kubelet and chart that is not whole.
    fn problems(&self, host: &Host) -> Result<Vec<String>> {
        let damaged = self.damaged_blobs(host)?;
        let check = |blob: &Blob| {
            ensure!(
                !damaged.contains(&blob.digest.hex()),
                "the blob {} does not match its digest",
                blob.digest
            );
            self.place_of(blob).map(drop)
        };
        let Contents { images, kubelets, charts, .. } = &self.contents;
        let images = images.iter().map(|it| {
            let whole =
                check(&it.manifest).and_then(|()| self.blobs_of(it)?.iter().try_for_each(check));
            (format!("image {}", it.name), whole)
        });
        let kubelets = kubelets
            .iter()
            .map(|it| (format!("kubelet {} for {}", it.version, it.architecture), check(&it.blob)));
        let charts = charts.iter().map(|it| (format!("chart {}", it.name), check(&it.blob)));
        let line =
            |(what, whole): (String, Result<()>)| Some(format!("{what}: {:#}", whole.err()?));
        let mut lines: Vec<_> = images.chain(kubelets).chain(charts).filter_map(line).collect();
        if lines.is_empty() {
            lines.extend(
                damaged
                    .iter()
                    .map(|name| format!("the blob sha256:{name} does not match its digest")),
            );
        }
        Ok(lines)
    }

    /// Several are hashed side by side, since one core is slower than a good disk.
    fn damaged_blobs(&self, host: &Host) -> Result<Vec<&str>> {
        let blobs = self
            .entries
            .iter()
            .filter_map(|(name, place)| Some((name.strip_prefix(BLOBS)?, place)));
        let mut blobs = Vec::from_iter(blobs);
        blobs.sort_by_key(|(_, place)| place.start);
        let (queue, (sender, digests)) = (Mutex::new(blobs.into_iter()), mpsc::channel());
        let next = || queue.lock().ok()?.next();
        thread::scope(|scope| {
            for sender in vec![sender; HASHED_AT_ONCE] {
                scope.spawn(move || {
                    while let Some((name, place)) = next()
                        && sender.send((name, self.digest_of(place))).is_ok()
                    {}
                });
            }
            let mut damaged = Vec::new();
            for (name, digest) in digests {
                host.events().interrupt().check()?;
                damaged.extend((digest?.hex() != name).then_some(name));
            }
            damaged.sort();
            Ok(damaged)
        })
    }

    fn digest_of(&self, place: &Range<u64>) -> Result<Digest> {
        let mut hash = Hasher::default();
        self.copy_place(place.clone(), &mut hash).map(|()| hash.finish())
    }

    fn blobs_of(&self, image: &BundledImage) -> Result<Vec<Blob>> {
        let top = self.manifest(&image.manifest)?;
        let mut blobs: Vec<_> = [&image.manifest].into_iter().chain(top.blobs()).cloned().collect();
        for blob in image.architectures.iter().flat_map(|it| top.manifests_for(it)) {
            blobs.extend([blob].into_iter().chain(self.manifest(blob)?.blobs()).cloned());
        }
        Ok(blobs)
    }

    fn manifest(&self, blob: &Blob) -> Result<Manifest> {
        self.place_of(blob)?;
        let text = self.document(&format!("{BLOBS}{}", blob.digest.hex()))?;
        serde_json::from_slice(&text)
            .with_context(|| format!("the manifest {} is damaged", blob.digest))
    }

    fn place_of(&self, Blob { digest, size }: &Blob) -> Result<Range<u64>> {
        let place = self
            .entries
            .get(&format!("{BLOBS}{}", digest.hex()))
            .with_context(|| format!("the blob {digest} is missing"))?;
        ensure!(place.end - place.start == *size, "the blob {digest} does not have its size");
        Ok(place.clone())
    }

    fn document(&self, name: &str) -> Result<Vec<u8>> {
        let place = self.entries.get(name).with_context(|| format!("it has no {name}"))?;
        ensure!(
            place.end - place.start <= LARGEST_DOCUMENT,
            "{name} is larger than the limit of {LARGEST_DOCUMENT} bytes"
        );
        let mut text = Vec::new();
        self.copy_place(place.clone(), &mut text)?;
        Ok(text)
    }

    fn copy_place(&self, place: Range<u64>, out: &mut dyn Write) -> Result<()> {
        self.parts(place).try_for_each(|part| Ok(out.write_all(&part?)?))
    }

    /// It moves no file position, so several can be read side by side.
    fn parts(&self, place: Range<u64>) -> impl Iterator<Item = Result<Vec<u8>>> + use<'_> {
        place.clone().step_by(PART).map(move |start| {
            let mut part = vec![0; (place.end - start).min(PART as u64) as usize];
            self.file.read_exact_at(&mut part, start).context("cannot read the bundle")?;
            Ok(part)
        })
    }
}
