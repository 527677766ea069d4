//! Arrow IPC files and streams.

use std::io::Read;
use std::sync::Arc;

use arrow::array::RecordBatchReader;
use arrow::ipc::reader::{FileReader, StreamReader, read_footer_length};
use arrow::ipc::{root_as_footer, root_as_message};
use lakeql_core::{Error, Records, Result};

use crate::ReadProgress;
use crate::parallel::{guarded, on_thread};
use crate::source::{Cursor, Source};

pub(crate) fn open(source: Arc<Source>, progress: ReadProgress) -> Result<Records> {
    let cursor = source.cursor()?;
    let is_file = array(&cursor, 0) == Some(*b"ARROW1");
    match if is_file { check_file(&cursor).map(|()| End::Marked) } else { check_stream(&cursor) } {
        Some(End::Marked) => {}
        Some(End::Unmarked) => {
            let why = "the Arrow stream has no end marker, so it may be cut short";
            return Err(source.failed(why).advise("Have its writer finish, and close the stream"));
        }
        None => return Err(source.failed("it is not whole Arrow data; it may be corrupt or cut short")),
    }

    let reader = move |cursor| {
        Ok::<Box<dyn RecordBatchReader>, Error>(match is_file {
            true => Box::new(FileReader::try_new_buffered(cursor, None)?),
            false => Box::new(StreamReader::try_new_buffered(cursor, None)?),
        })
    };
    let schema = guarded(|| Ok(reader(cursor)?.schema())).map_err(|error| source.failed(error))?;
    let batches = on_thread(1, move |send| {
        let cursor = source.cursor()?.expecting_first(source.size()).counted_in(progress);
        guarded(|| reader(cursor)?.try_for_each(|batch| send(batch?))).map_err(|error| source.failed(error))
    });
    Ok(Records::from_stream(schema, batches))
}

/// How sound data ends. Arrow's reader takes a stream that stops between two batches for whole.
enum End {
    Marked,
    Unmarked,
}

// Arrow's readers allocate whatever length a file claims, and a failed allocation ends the process.
// So the lengths are checked first.

fn check_file(cursor: &Cursor) -> Option<()> {
    let tail = cursor.size.checked_sub(10)?;
    let length = read_footer_length(array(cursor, tail)?).ok()?;
    let footer = cursor.bytes_at(tail.checked_sub(length as u64)?, length).ok()?;
    let footer = root_as_footer(&footer).ok()?;
    for block in footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten() {
        let claimed = block.offset().checked_add(block.metaDataLength().into())?.checked_add(block.bodyLength())?;
        let (body, end) = check_message(cursor, block.offset().try_into().ok()?)?;
        (claimed as u64 == end && block.bodyLength() as u64 == end - body).then_some(())?;
    }
    Some(())
}

fn check_stream(cursor: &Cursor) -> Option<End> {
    let mut at = 0;
    while at < cursor.size {
        // Batches after an end mark would be passed over.
        if message_start(cursor, at)? == (cursor.size, 0) {
            return Some(End::Marked);
        }
        at = check_message(cursor, at)?.1;
    }
    Some(End::Unmarked)
}

/// Where a message's metadata is, and its length.
fn message_start(cursor: &Cursor, at: u64) -> Option<(u64, usize)> {
    let at = if array(cursor, at)? == [0xFF; 4] { at + 4 } else { at };
    Some((at + 4, u32::from_le_bytes(array(cursor, at)?) as usize))
}

/// Where the body of a sound message starts and ends.
fn check_message(cursor: &Cursor, at: u64) -> Option<(u64, u64)> {
    let (start, length) = message_start(cursor, at)?;
    let metadata = cursor.bytes_at(start, length).ok()?;
    let (message, body) = (root_as_message(&metadata).ok()?, start + length as u64);
    let end = body.checked_add(message.bodyLength().try_into().ok()?).filter(|end| *end <= cursor.size)?;
    let batch = message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data());
    let compressed = batch.filter(|batch| batch.compression().is_some()).and_then(|batch| batch.buffers());
    for buffer in compressed.into_iter().flatten().filter(|buffer| buffer.length() > 0) {
        let unpacked = i64::from_le_bytes(array(cursor, body.checked_add(buffer.offset().try_into().ok()?)?)?);
        Vec::<u8>::new().try_reserve_exact(unpacked.try_into().unwrap_or(0)).ok()?;
        // No codec packs tighter than this.
        (unpacked >> 16 <= buffer.length()).then_some(())?;
    }
    Some((body, end))
}

fn array<const N: usize>(cursor: &Cursor, at: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    cursor.at(at).read_exact(&mut bytes).ok().map(|()| bytes)
}
