//! The record of the files that a table has had. No I/O.
//!
//! Each load of new files is a batch, numbered from 1, whose load id is made of its number and whose fingerprint is
//! a hash of its files and of the batch before. Batches are stored ahead of their commits, in pages of text, and
//! count only once the table has their load id with their fingerprint.
//!
//! A page is its header and then words `number:fingerprint:parent:count:files`, with the two fingerprints in
//! hexadecimal. `files` is base64 of 16 bytes for each: hashes of its name (8), stamp (4) and content (4), big-endian.
//! A batch of `count` files may take several words.

use std::collections::{BTreeSet, HashMap};

use base64::prelude::{BASE64_STANDARD_NO_PAD as BASE64, Engine};
use twox_hash::XxHash3_64;

use crate::InputFile;

const HEADER: &str = "lakeql-files-1";
/// Every catalog's notes hold this much.
const PAGE_BYTES: usize = 180_000;
const FILES_IN_A_WORD: usize = 8_000;
/// A page this small is always merged into the next.
const SMALL_PAGE: usize = 8_000;

/// One file on record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Loaded {
    pub name: u64,
    pub stamp: u32,
    pub digest: u32,
}

impl Loaded {
    pub fn new(file: &InputFile, digest: u64) -> Self {
        Self { name: XxHash3_64::oneshot(file.name.as_bytes()), stamp: file.stamp as u32, digest: digest as u32 }
    }

    fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.name) << 64 | u128::from(self.stamp) << 32 | u128::from(self.digest)).to_be_bytes()
    }

    fn from_bytes(bytes: &[u8; 16]) -> Self {
        let all = u128::from_be_bytes(*bytes);
        Self { name: (all >> 64) as u64, stamp: (all >> 32) as u32, digest: all as u32 }
    }
}

/// A batch's number and fingerprint. The default stands before the first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Link {
    pub number: u64,
    pub fingerprint: i64,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Word {
    link: Link,
    parent: i64,
    count: usize,
    files: String,
}

impl Word {
    fn parse(text: &str) -> Option<Self> {
        let [number, fingerprint, parent, count, files] = Vec::from_iter(text.split(':'))[..] else { return None };
        let link = Link { number: number.parse().ok()?, fingerprint: i64::from_str_radix(fingerprint, 16).ok()? };
        Some(Self {
            link,
            parent: i64::from_str_radix(parent, 16).ok()?,
            count: count.parse().ok()?,
            files: files.into(),
        })
    }

    fn text(&self) -> String {
        let Self { link: Link { number, fingerprint }, parent, count, files } = self;
        format!(" {number}:{fingerprint:x}:{parent:x}:{count}:{files}")
    }
}

/// A stored page.
#[derive(Debug, Clone)]
pub(crate) struct Page {
    pub name: String,
    /// Whether it is a note beside the table, and not in it.
    pub is_note: bool,
    bytes: usize,
    words: Vec<Word>,
}

impl Page {
    /// `None` if it has another format.
    pub fn parse(name: String, is_note: bool, text: &str) -> Option<Self> {
        let mut words = text.split(' ');
        words.next().filter(|header| *header == HEADER)?;
        Some(Self { name, is_note, bytes: text.len(), words: words.map(Word::parse).collect::<Option<_>>()? })
    }
}

/// The batches that have landed, and their files.
#[derive(Debug, Default)]
pub(crate) struct FileRecord {
    pub head: Link,
    pub files: HashMap<u64, Loaded>,
    pages: Vec<Page>,
}

/// The next batch, as it is to be stored.
#[derive(Debug)]
pub(crate) struct FileBatch {
    pub link: Link,
    pub texts: Vec<String>,
    /// The pages that those make needless.
    pub absorbed: Vec<Page>,
}

impl FileRecord {
    /// The highest number of any batch in these pages, whether or not it has landed.
    pub fn top(pages: &[Page]) -> u64 {
        pages.iter().flat_map(|page| &page.words).map(|word| word.link.number).max().unwrap_or(0)
    }

    /// The record that ends in `head`. `None` if the pages lack a part of it.
    pub fn new(pages: Vec<Page>, head: Link) -> Option<Self> {
        let mut batches = HashMap::<_, BTreeSet<_>>::new();
        pages
            .iter()
            .flat_map(|page| &page.words)
            .for_each(|word| _ = batches.entry(word.link).or_default().insert(word));
        let (mut record, mut link) = (Self { head, ..Self::default() }, head);
        while link.number > 0 {
            let words = batches.get(&link)?;
            let bytes = words.iter().map(|word| BASE64.decode(&word.files).ok()).collect::<Option<Vec<_>>>()?.concat();
            let first = words.first().filter(|word| word.count.checked_mul(16) == Some(bytes.len()))?;
            record.files.extend(bytes.as_chunks().0.iter().map(Loaded::from_bytes).map(|file| (file.name, file)));
            link = Link { number: link.number - 1, fingerprint: first.parent };
        }
        Some(Self { pages, ..record })
    }

    /// The batch of these files, which must be some. Its last page takes in smaller ones, so that pages stay few.
    pub fn next(mut self, files: &[Loaded]) -> FileBatch {
        let bytes = Vec::from_iter(files.iter().flat_map(|file| file.to_bytes()));
        let (parent, count) = (self.head.fingerprint, files.len());
        let fingerprint = (XxHash3_64::oneshot_with_seed(parent as u64, &bytes) >> 1) as i64;
        let link = Link { number: self.head.number + 1, fingerprint };
        let word = |files: &[u8]| Word { link, parent, count, files: BASE64.encode(files) }.text();
        let mut texts = Vec::from_iter(bytes.chunks(16 * FILES_IN_A_WORD).map(|files| [HEADER, &word(files)].concat()));

        let (mut size, mut absorbed) = (texts.last().map_or(0, String::len), Vec::new());
        self.pages.sort_by_key(|page| page.bytes);
        for page in self.pages {
            if page.bytes <= SMALL_PAGE.max(2 * size) && size + page.bytes <= PAGE_BYTES {
                size += page.bytes;
                absorbed.push(page);
            }
        }
        // A batch that does not count now may be a rival's on its way, or one that a restore brings back.
        let kept = BTreeSet::from_iter(absorbed.iter().flat_map(|page| &page.words));
        texts.last_mut().into_iter().for_each(|text| text.extend(kept.iter().map(|word| word.text())));
        FileBatch { link, texts, absorbed }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(numbers: std::ops::Range<u64>) -> Vec<Loaded> {
        numbers.map(|at| Loaded::new(&InputFile::new(format!("s3://landing/{at}.csv"), at), at + 1)).collect()
    }

    /// Stores the next batch after `head`.
    fn store(pages: &mut Vec<Page>, head: Link, files: &[Loaded]) -> Link {
        let batch = FileRecord::new(pages.clone(), head).unwrap().next(files);
        pages.retain(|page| batch.absorbed.iter().all(|absorbed| absorbed.name != page.name));
        assert!(batch.texts.iter().all(|text| text.len() <= PAGE_BYTES));
        pages.extend(batch.texts.iter().map(|text| Page::parse(fastrand::u64(..).to_string(), true, text).unwrap()));
        batch.link
    }

    #[test]
    fn the_stored_form_stays_the_same() {
        let batch = FileRecord::default().next(&files(7..8));
        assert_eq!(batch.texts, ["lakeql-files-1 1:76b7a5d3f42946e2:0:1:r238KyB7gnEAAAAHAAAACA"]);
        assert!(Page::parse("later".into(), true, &batch.texts[0].replace("files-1", "files-2")).is_none());
    }

    #[test]
    fn many_files_take_few_pages_however_they_came() {
        let (mut pages, mut head, mut count) = (Vec::new(), Link::default(), 0);
        for size in [20_000].into_iter().chain([1; 20]).chain([1_000; 20]) {
            head = store(&mut pages, head, &files(count..count + size));
            count += size;
        }
        assert!(pages.len() <= 9, "{}", pages.len());
        let record = FileRecord::new(pages.clone(), head).unwrap();
        assert!(files(0..count).iter().all(|file| record.files.get(&file.name) == Some(file)));
        pages.sort_by_key(|page| page.bytes);
        pages.pop();
        assert!(FileRecord::new(pages, head).is_none(), "a lost page is noticed");
    }

    #[test]
    fn a_batch_that_lost_its_number_does_not_count_and_is_kept_for_a_restore() {
        let mut pages = Vec::new();
        let [first, second] = [0..1, 1..2].map(|numbers| store(&mut pages, Link::default(), &files(numbers)));
        assert_eq!(FileRecord::new(pages.clone(), first).unwrap().files.len(), 1);
        let head = store(&mut pages, first, &files(2..3));
        let names = BTreeSet::from_iter(FileRecord::new(pages.clone(), head).unwrap().files.into_keys());
        assert_eq!(names, [files(0..1), files(2..3)].concat().iter().map(|file| file.name).collect());
        assert_eq!(Vec::from_iter(FileRecord::new(pages, second).unwrap().files.into_values()), files(1..2));
    }
}
