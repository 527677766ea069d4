//! From listed files to sources: fetching, unpacking and telling formats.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, Mutex};

use futures::{StreamExt, TryStreamExt, stream};
use lakeql_core::Result;

use super::archive::Archive;
use super::object::REQUESTS;
use super::spool::{Copy, Spool};
use super::{Content, Cursor, Packing, Source, Stamp, workbook};
use crate::Format;
use crate::format::{foreign, is_zip};
use crate::list::{Listed, Origin, shown, unreadable};
use crate::parallel::{detached, side_by_side};
use crate::partitions;
use crate::reader::Reader;

const SNIFFED_BYTES: u64 = 1024;
/// An object up to this size is fetched once and kept, where each pass over it would cost a request.
const SMALL_OBJECT_BYTES: u64 = 8 << 20;
/// The room for all such objects.
const KEPT_BYTES: u64 = 1 << 30;

pub(crate) async fn open(files: Vec<Listed>, reader: &Arc<Reader>) -> Result<Vec<Arc<Source>>> {
    let (spool, mut room) = (Arc::new(Spool::default()), KEPT_BYTES);
    let with_content = files.into_iter().map(|file| {
        let spool = spool.clone();
        let is_kept = matches!(&file.origin, Origin::Object(it) if it.size() <= room.min(SMALL_OBJECT_BYTES));
        if let Origin::Object(object) = &file.origin {
            room -= if is_kept { object.size() } else { 0 };
        }
        async move {
            let content = match &file.origin {
                Origin::File(stamp) => Content::File(*stamp),
                Origin::Object(object) if is_kept => {
                    let copy = spool.reserve(&file.identity, object.size())?;
                    Content::Copy(object.fetch(0..object.size(), copy, Copy::write).await?.cursor())
                }
                Origin::Object(object) => Content::Object(object.clone()),
                Origin::Stream => {
                    let path = file.path.clone();
                    Content::Copy(detached(move || copy_stream(&path)).await?)
                }
            };
            let Listed { path, root, identity, .. } = file;
            let (name, partitions) = (shown(&path), partitions::around(&root, &path));
            Ok(Source { name, identity, format: Format::Csv, partitions, path, content, packing: None })
        }
    });
    let fetched = stream::iter(Vec::from_iter(with_content)).buffered(REQUESTS);
    let sources: Result<Vec<_>> = fetched.try_collect().await;
    let opener = Opener { reader: reader.clone(), spool, unpacking: Mutex::default() };
    let opened = side_by_side(sources?, move |source| opener.open(source, false)).await?;
    Ok(opened.into_iter().flatten().map(Arc::new).collect())
}

/// A stream has a temporary file of its own, as it may keep its reader waiting.
fn copy_stream(path: &Path) -> Result<Cursor> {
    let (spool, failed) = (Spool::default(), |error| unreadable(path, error));
    if path != "-" {
        return spool.append_all(&shown(path), File::open(path).map_err(failed)?, failed);
    }
    let metadata = || fs::metadata("/dev/stdin");
    let redirected = metadata().ok().filter(fs::Metadata::is_file).map(|file| Stamp::of(&file));
    let copy = spool.append_all(&shown(path), io::stdin().lock(), failed)?;
    redirected.map_or(Ok(()), |stamp| stamp.check(metadata())).map(|()| copy).map_err(failed)
}

struct Opener {
    reader: Arc<Reader>,
    spool: Arc<Spool>,
    /// Files are unpacked one at a time, as each has large buffers.
    unpacking: Mutex<()>,
}

impl Opener {
    /// The source with its format, or those that it holds.
    fn open(&self, mut source: Source, is_in_archive: bool) -> Result<Vec<Source>> {
        let (options, cursor) = (&self.reader.options, source.cursor()?);
        source.packing = Packing::of(&first_bytes(cursor.clone(), &source)?);
        let start = first_bytes(source.unpack(cursor)?, &source)?;
        if start.is_empty() && options.new_files {
            return Ok(Vec::new());
        }
        if let Some(what) = foreign(&start).filter(|_| matches!(options.format, None | Some(Format::Excel))) {
            return Err(source.failed(format!("it is {what}")));
        }
        let told = options.format.or(Format::of_signature(&start)).or(Format::of_name(&source.path));
        source.format = told.unwrap_or_else(|| Format::of_text(&start));
        let needs_copy = source.packing.is_some() && matches!(source.format, Format::Parquet | Format::Arrow);
        let _turn = (!is_in_archive && (needs_copy || is_zip(&start))).then(|| self.unpacking.lock());
        if needs_copy || (source.packing.is_some() && is_zip(&start)) {
            let bytes = source.unpack(source.cursor()?.expecting_first(source.size()))?;
            let copy = self.spool.append_all(&source.name, bytes, |error| source.failed(error))?;
            (source.content, source.packing) = (Content::Copy(copy), None);
        }
        if !is_zip(&start) {
            return match source.format {
                Format::Excel => Err(source.failed("it is not a workbook; if it is text, pass --input-format")),
                _ if source.path.extension().is_some_and(|it| it == "zip") && options.format.is_none() => {
                    Err(source.failed("it is not a zip archive; if it is text, pass --input-format"))
                }
                _ => Ok(vec![source]),
            };
        }
        let mut archive = Archive::open(&source)?;
        if archive.is_workbook()? {
            let copy = self.spool.append(&source.name, |copy| workbook::write_sheet(&source, &self.reader, copy))?;
            return Ok(vec![Source { format: Format::Excel, content: Content::Copy(copy), ..source }]);
        }
        if is_in_archive {
            return Err(source.failed("it is an archive inside an archive; unpack the outer one"));
        }
        let entries = archive.unpack(&self.reader, &self.spool)?;
        let opened = entries.into_iter().map(|entry| self.open(entry, true)).collect::<Result<Vec<_>>>()?;
        Ok(opened.into_iter().flatten().collect())
    }
}

fn first_bytes(bytes: impl Read, source: &Source) -> Result<Vec<u8>> {
    let mut start = Vec::with_capacity(SNIFFED_BYTES as usize);
    bytes.take(SNIFFED_BYTES).read_to_end(&mut start).map(|_| start).map_err(|error| source.failed(error))
}
