//! Reading one bucket of a bbolt file, which is how etcd keeps its database, a page at a time.
//!
//! A page starts with its id, kind, number of elements and number of further pages, in 16 bytes.
//! Its elements take 16 bytes each, and point at their keys and values. Numbers are in the byte
//! order of the machine that wrote them.

use std::fs::File;
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, bail, ensure};

const HEADER: usize = 16;
const ELEMENT: usize = 16;
const MAGIC: u32 = 0xED0C_DAED;
const BRANCH: u16 = 1;
const LEAF: u16 = 2;
/// Far above a page of etcd's largest values.
const LARGEST_PAGE: u64 = 64 << 20;
const DEEPEST: usize = 32;

type Visitor<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> ControlFlow<()>;

struct Reader<'a> {
    file: &'a File,
    page_size: u64,
    /// No page is in the tree twice, so this ends a loop in a damaged file.
    bytes_left: u64,
}

/// Calls `visit` with each key and value of `bucket`, until it breaks. Returns whether it did.
pub fn walk(file: &File, bucket: &str, visit: Visitor<'_>) -> Result<bool> {
    let mut first = [0; 80];
    file.read_exact_at(&mut first, 0)?;
    let page_size = u32::from_ne_bytes(bytes_at(&first, HEADER + 8)?).into();
    let mut second = [0; 80];
    file.read_exact_at(&mut second, page_size)?;
    // Transactions write the two first pages in turn.
    let (_, root) = newest_root(&first)?.max(newest_root(&second)?);

    let mut reader = Reader { file, page_size, bytes_left: file.metadata()?.len() };
    let mut found = None;
    let mut find = |key: &[u8], value: &[u8]| {
        found = (key == bucket.as_bytes()).then(|| value.to_owned());
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let top = reader.page(root)?;
    reader.visit(&top, &mut find, 0)?;
    let entry = found.with_context(|| format!("it has no bucket {bucket}"))?;
    // A small bucket has its only page within its entry.
    match u64::from_ne_bytes(bytes_at(&entry, 0)?) {
        0 => reader.visit(entry.get(16..).unwrap_or_default(), visit, 0),
        root => {
            let page = reader.page(root)?;
            reader.visit(&page, visit, 0)
        }
    }
}

/// The transaction's number, and the page that lists the buckets.
fn newest_root(meta: &[u8]) -> Result<(u64, u64)> {
    ensure!(u32::from_ne_bytes(bytes_at(meta, HEADER)?) == MAGIC, "it is no bbolt file");
    let number = |offset| bytes_at(meta, HEADER + offset).map(u64::from_ne_bytes);
    Ok((number(48)?, number(16)?))
}

impl Reader<'_> {
    fn page(&mut self, id: u64) -> Result<Vec<u8>> {
        let start = id.checked_mul(self.page_size).context("a page is out of range")?;
        let mut header = [0; HEADER];
        self.file.read_exact_at(&mut header, start)?;
        let further = u64::from(u32::from_ne_bytes(bytes_at(&header, 12)?));
        let length = (further + 1).saturating_mul(self.page_size);
        ensure!(length <= LARGEST_PAGE.min(self.bytes_left), "its pages are damaged");
        self.bytes_left -= length;
        let mut page = vec![0; length.try_into()?];
        self.file.read_exact_at(&mut page, start)?;
        Ok(page)
    }

    fn visit(&mut self, page: &[u8], visit: Visitor<'_>, depth: usize) -> Result<bool> {
        ensure!(depth < DEEPEST, "its pages form a loop");
        let kind = u16::from_ne_bytes(bytes_at(page, 8)?);
        for index in 0..usize::from(u16::from_ne_bytes(bytes_at(page, 10)?)) {
            let element = HEADER + index * ELEMENT;
            let has_ended = match kind {
                BRANCH => {
                    let child = self.page(u64::from_ne_bytes(bytes_at(page, element + 8)?))?;
                    self.visit(&child, visit, depth + 1)?
                }
                LEAF => {
                    let field = |offset| {
                        anyhow::Ok(u32::from_ne_bytes(bytes_at(page, element + offset)?) as usize)
                    };
                    let key = element + field(4)?;
                    let value = key + field(8)?;
                    let (key, value) = page
                        .get(key..value)
                        .zip(page.get(value..value + field(12)?))
                        .context("an entry leaves its page")?;
                    visit(key, value).is_break()
                }
                _ => bail!("a page is of an unknown kind"),
            };
            if has_ended {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn bytes_at<const N: usize>(bytes: &[u8], start: usize) -> Result<[u8; N]> {
    Ok(bytes.get(start..start + N).context("a page is cut short")?.try_into()?)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;

    use super::*;

    const PAGE: usize = 256;

    fn page(kind: u16, count: usize, body: Vec<u8>) -> Vec<u8> {
        [&[0; 8], &kind.to_ne_bytes()[..], &(count as u16).to_ne_bytes(), &[0; 4], &body].concat()
    }

    fn leaf(entries: &[(&str, &[u8])]) -> Vec<u8> {
        let (mut elements, mut data) = (Vec::new(), Vec::new());
        for (index, (key, value)) in entries.iter().enumerate() {
            let position = (entries.len() - index) * ELEMENT + data.len();
            elements
                .extend([0, position, key.len(), value.len()].map(|it| (it as u32).to_ne_bytes()));
            data.extend([key.as_bytes(), value].concat());
        }
        page(LEAF, entries.len(), [elements.concat(), data].concat())
    }

    fn meta(transaction: u64, root: u64) -> Vec<u8> {
        let start = [MAGIC, 2, PAGE as u32, 0].map(u32::to_ne_bytes).concat();
        page(4, 0, [start, [root, 0, 0, 0, transaction].map(u64::to_ne_bytes).concat()].concat())
    }

    /// An inline bucket, one of two leaves under a branch, and an outdated root.
    fn database() -> Vec<u8> {
        let inline = [vec![0; 16], leaf(&[("a", b"1")])].concat();
        let pages = [
            meta(7, 4),
            meta(8, 2),
            leaf(&[("large", &[3u64, 0].map(u64::to_ne_bytes).concat()), ("small", &inline)]),
            page(BRANCH, 2, [0u64, 4, 0, 5].map(u64::to_ne_bytes).concat()),
            leaf(&[("b", b"2"), ("c", b"3")]),
            leaf(&[("d", b"4")]),
        ];
        pages.into_iter().flat_map(|it| it.into_iter().chain([0; PAGE]).take(PAGE)).collect()
    }

    fn entries(bytes: &[u8], bucket: &str) -> Result<String> {
        let (mut file, mut seen) = (tempfile::tempfile()?, Vec::new());
        file.write_all(bytes)?;
        walk(&file, bucket, &mut |key, value| {
            seen.extend([key, value].concat());
            ControlFlow::Continue(())
        })?;
        Ok(String::from_utf8_lossy(&seen).into_owned())
    }

    #[test]
    fn buckets_are_read_from_the_newest_transaction() {
        assert_eq!(entries(&database(), "small").unwrap(), "a1");
        assert_eq!(entries(&database(), "large").unwrap(), "b2c3d4");
        assert!(entries(&database(), "absent").is_err());
        assert!(entries(&database()[..5 * PAGE], "large").is_err());
    }

    proptest! {
        #![proptest_config(crate::config::seeded::cases(500))]

        #[test]
        fn a_damaged_file_ends_the_walk_within_its_own_size(
            damage in prop::collection::vec((0..6usize, 0..80usize, any::<u8>()), 1..4),
        ) {
            let mut bytes = database();
            damage.into_iter().for_each(|(page, offset, byte)| bytes[page * PAGE + offset] = byte);
            let read = entries(&bytes, "large").unwrap_or_default();
            prop_assert!(read.chars().count() <= bytes.len() * PAGE / ELEMENT);
        }
    }
}
