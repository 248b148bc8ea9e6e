//! Writing a bundle as a stream, so that no blob is held in memory.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Seek, Write};

use anyhow::{Result, ensure};
use aws_lc_rs::digest;
use serde_json::json;

use super::contents::{
    BLOBS, Blob, CHECKSUM, CONTENTS, Contents, Digest, FORMAT_VERSION, INDEX, LAYOUT,
};

pub const BLOCK: u64 = 512;

pub struct Writer<W> {
    out: W,
    written: HashSet<Digest>,
    /// What the blob that has been begun still lacks, and the zeros that follow it.
    left: u64,
    padding: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W) -> Self {
        Self { out, written: HashSet::new(), left: 0, padding: 0 }
    }

    /// Returns false if the bundle has it already. Otherwise [`Self::write`] gives its content, and [`Self::end`] follows.
    pub fn begin(&mut self, blob: &Blob) -> Result<bool> {
        if !self.written.insert(blob.digest.clone()) {
            return Ok(false);
        }
        self.begin_entry(&format!("{BLOBS}{}", blob.digest.hex()), blob.size).map(|()| true)
    }

    pub fn write(&mut self, part: &[u8]) -> Result<()> {
        ensure!(part.len() as u64 <= self.left, "a blob is longer than its manifest says");
        self.left -= part.len() as u64;
        Ok(self.out.write_all(part)?)
    }

    pub fn end(&mut self) -> Result<()> {
        ensure!(self.left == 0, "a blob is shorter than its manifest says");
        Ok(self.out.write_all(&[0; BLOCK as usize][..self.padding as usize])?)
    }

    pub fn add_bytes(&mut self, bytes: &[u8]) -> Result<Blob> {
        let blob = Blob::of(bytes);
        if self.begin(&blob)? {
            self.write(bytes)?;
            self.end()?;
        }
        Ok(blob)
    }

    /// It is read twice, since an entry's name is its digest.
    pub fn add_file(&mut self, file: &mut File) -> Result<Blob> {
        file.rewind()?;
        let mut hash = Hasher::default();
        let size = io::copy(file, &mut hash)?;
        let blob = Blob { digest: hash.finish(), size };
        if self.begin(&blob)? {
            file.rewind()?;
            self.left -= io::copy(&mut io::Read::take(file, size), &mut self.out)?;
            self.end()?;
        }
        Ok(blob)
    }

    pub fn finish(mut self, contents: &Contents) -> Result<()> {
        let text =
            format!("{:#}\n", json!({"formatVersion": FORMAT_VERSION, "contents": contents}));
        self.add_entry(CONTENTS, &text)?;
        self.add_entry(CHECKSUM, Digest::of(text.as_bytes()).hex())?;
        self.finish_with_index(contents)
    }

    /// Without our own entries, which containerd would store as blobs.
    pub(super) fn finish_with_index(mut self, contents: &Contents) -> Result<()> {
        self.add_entry(LAYOUT.0, LAYOUT.1)?;
        self.add_entry(INDEX, &contents.index())?;
        self.out.write_all(&[0; 2 * BLOCK as usize])?;
        Ok(self.out.flush()?)
    }

    fn add_entry(&mut self, name: &str, text: &str) -> Result<()> {
        self.begin_entry(name, text.len() as u64)?;
        self.write(text.as_bytes())?;
        self.end()
    }

    fn begin_entry(&mut self, name: &str, size: u64) -> Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_path(name)?;
        header.set_size(size);
        header.set_mode(0o644);
        header.set_entry_type(tar::EntryType::Regular);
        header.set_cksum();
        (self.left, self.padding) = (size, size.next_multiple_of(BLOCK) - size);
        Ok(self.out.write_all(header.as_bytes())?)
    }
}

/// Takes the digest of what is written to it.
pub struct Hasher(digest::Context);

impl Default for Hasher {
    fn default() -> Self {
        Self(digest::Context::new(&digest::SHA256))
    }
}

impl Hasher {
    pub fn finish(self) -> Digest {
        self.0.finish().into()
    }
}

impl Write for Hasher {
    fn write(&mut self, part: &[u8]) -> io::Result<usize> {
        self.0.update(part);
        Ok(part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
