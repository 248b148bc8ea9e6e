//! Writing an archive, entry by entry.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use tar::{Builder, EntryWriter, Header};

use super::{CONFIGURATION, FILES, FORMAT, INDEX, Index, SNAPSHOT, SUMS, Summing};

const PRIVATE: u32 = 0o600;

pub struct Writer<'a> {
    tar: Builder<&'a mut File>,
    time: u64,
    sums: String,
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a mut File, index: &Index, configuration: &str) -> Result<Self> {
        let mut writer = Self {
            tar: Builder::new(file),
            time: index.taken.as_second().try_into()?,
            sums: String::new(),
        };
        writer.add(FORMAT.0, FORMAT.1.as_bytes(), PRIVATE)?;
        writer.add(INDEX, &serde_json::to_vec_pretty(index)?, PRIVATE)?;
        writer.add(CONFIGURATION, configuration.as_bytes(), PRIVATE)?;
        Ok(writer)
    }

    pub fn add_file(&mut self, path: &Path, content: &[u8], mode: u32) -> Result<()> {
        let name = path.to_str().with_context(|| format!("{} is no plain name", path.display()))?;
        self.add(&format!("{FILES}{name}"), content, mode)
    }

    /// `fill` writes the snapshot, which is never held in memory.
    pub async fn finish(
        mut self,
        fill: impl AsyncFnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let mut header = self.header(PRIVATE);
        let mut entry = self.tar.append_writer(&mut header, SNAPSHOT)?;
        let mut summing = Summing::<&mut EntryWriter<'_>>::new(&mut entry);
        fill(&mut summing).await?;
        self.sums += &summing.line(SNAPSHOT);
        entry.finish()?;
        let sums = std::mem::take(&mut self.sums);
        self.add(SUMS, sums.as_bytes(), PRIVATE)?;
        Ok(self.tar.finish()?)
    }

    fn add(&mut self, name: &str, content: &[u8], mode: u32) -> Result<()> {
        let (mut header, mut summing) = (self.header(mode), Summing::new(std::io::sink()));
        summing.write_all(content)?;
        self.sums += &summing.line(name);
        header.set_size(content.len().try_into()?);
        Ok(self.tar.append_data(&mut header, name, content)?)
    }

    fn header(&self, mode: u32) -> Header {
        let mut header = Header::new_gnu();
        header.set_mode(mode & 0o777);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(self.time);
        header
    }
}
