//! Zip archives of data files. A workbook is a zip archive too.

use std::collections::HashMap;
use std::io::BufReader;
use std::path::PathBuf;

use lakeql_core::{Error, Result};
use zip::ZipArchive;
use zip::result::ZipError;

use super::spool::Spool;
use super::{BUFFER_BYTES, Content, Cursor, Source};
use crate::list::{Keys, MAX_DEPTH, Rules, no_data, shown, unreadable};
use crate::partitions;
use crate::reader::Reader;

// The `zip` crate fails an entry that gives more than it declares, so the limits are checked before any is unpacked.
const ARCHIVE_GIB: u64 = 32;
const WORKBOOK_GIB: u64 = 4;
/// What a workbook has beside its sheets is held in memory.
const WORKBOOK_TEXT_GIB: u64 = 1;
pub(super) const MAX_SHEET_BYTES: u64 = WORKBOOK_GIB << 30;

pub(super) struct Archive<'a> {
    source: &'a Source,
    zip: ZipArchive<BufReader<Cursor>>,
    entries: Vec<Entry>,
}

struct Entry {
    index: usize,
    name: String,
    size: u64,
}

impl<'a> Archive<'a> {
    pub fn open(source: &'a Source) -> Result<Self> {
        let corrupt = |error: ZipError| source.failed(format!("it may be corrupt or cut short: {error}"));
        let zip = ZipArchive::new(Self::bytes(source)?).map_err(corrupt)?;
        let mut entries = Vec::new();
        for index in 0..zip.len() {
            let entry = zip.by_index_data(index).map_err(corrupt)?;
            if entry.is_file() {
                // Some Windows programs write backslashes.
                entries.push(Entry {
                    index,
                    name: entry.name().map_err(corrupt)?.replace('\\', "/"),
                    size: entry.size(),
                });
            }
        }
        Ok(Self { source, zip, entries })
    }

    pub fn bytes(source: &Source) -> Result<BufReader<Cursor>> {
        Ok(BufReader::with_capacity(BUFFER_BYTES, source.cursor()?.expecting_first(source.size())))
    }

    /// Fails if it is one that lakeql does not read.
    pub fn is_workbook(&self) -> Result<bool> {
        let has = |name: &str| self.entries.iter().any(|entry| entry.name.eq_ignore_ascii_case(name));
        if has("xl/workbook.bin") || (has("mimetype") && has("content.xml")) {
            return Err(self.source.failed("it is an .xlsb or .ods workbook; save it as .xlsx"));
        }
        if !has("[Content_Types].xml") {
            return Ok(false);
        }
        let xml = || self.entries.iter().filter(|entry| !entry.name.contains("/media/"));
        let is_streamed = |name: &str| name.contains("/worksheets/") || name.contains("/pivotCache/");
        self.check_size(self.entries.iter(), WORKBOOK_GIB, "a workbook")?;
        self.check_size(xml().filter(|it| !is_streamed(&it.name)), WORKBOOK_TEXT_GIB, "a workbook's texts and styles")?;
        Ok(true)
    }

    /// Copies out its data files, by the rules for a folder.
    pub fn unpack(&mut self, reader: &Reader, spool: &Spool) -> Result<Vec<Source>> {
        let (source, mut by_path) = (self.source, HashMap::new());
        for entry in &self.entries {
            if entry.name.matches('/').count() > MAX_DEPTH {
                return Err(source.failed(format!("its folders nest deeper than the limit of {MAX_DEPTH}")));
            }
            let mut path = source.path.clone().into_os_string();
            path.push(format!("/{}", entry.name));
            if by_path.insert(PathBuf::from(path), entry).is_some() {
                return Err(source.failed(format!("it has {:?} twice", entry.name)));
            }
        }
        let rules = Rules::new(&reader.options, &reader.progress);
        let paths = rules.in_folder(&Keys::new(by_path.keys()), &source.path)?;
        // Its files would otherwise be recorded as loaded.
        if paths.is_empty() && !(rules.may_be_empty && self.entries.is_empty()) {
            return Err(no_data(&source.path).advise("To read files of other names, pass --input-format"));
        }
        self.check_size(paths.iter().map(|path| by_path[path]), ARCHIVE_GIB, "an archive")?;
        let unpack = |path: PathBuf| {
            let entry = by_path[&path];
            let bytes = self.zip.by_index(entry.index).map_err(|error| refused(source, &path, error))?;
            let copy =
                spool.append_all(&source.name, bytes, |error| source.failed(format!("{}: {error}", entry.name)))?;
            let partitions = partitions::in_archive(entry.name.as_ref(), &source.partitions);
            let (name, identity) = (shown(&path), format!("{}/{}", source.identity, entry.name));
            let (format, content) = (source.format, Content::Copy(copy));
            Ok(Source { name, identity, format, partitions, path, content, packing: None })
        };
        paths.into_iter().map(unpack).collect()
    }

    fn check_size<'e>(&self, entries: impl Iterator<Item = &'e Entry>, gibibytes: u64, what: &str) -> Result<()> {
        match entries.map(|entry| entry.size).fold(0, u64::saturating_add) {
            size if size <= gibibytes << 30 => Ok(()),
            size => Err(self.source.failed(format!(
                "it unpacks to {size} bytes, and the limit for {what} is {gibibytes} GiB; load its data as plain files"
            ))),
        }
    }
}

fn refused(source: &Source, entry: &std::path::Path, error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => source.failed(error),
        other => unreadable(entry, other).advise("Unpack the archive, and load its files"),
    }
}
