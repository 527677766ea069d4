//! The files of an input as a set, of which a write takes those that its table has not had.

use std::hash::Hasher;
use std::io::{BufRead, BufReader};

use async_trait::async_trait;
use lakeql_core::{Error, FileSet, InputFile, OpenRecords, Result};
use twox_hash::XxHash3_64;

use crate::Files;
use crate::list::{Listed, Origin, shown, unreadable};
use crate::open::Input;
use crate::parallel::side_by_side;
use crate::source::{BUFFER_BYTES, Cursor};

#[async_trait]
impl FileSet for Input {
    async fn list(&self) -> Result<Vec<InputFile>> {
        self.listed().await?.iter().map(|file| Ok(InputFile::new(&file.identity, stamp(file)?))).collect()
    }

    async fn digests(&self, files: &[usize]) -> Result<Vec<u64>> {
        side_by_side(self.among(files).await?, |file| digest(&file)).await
    }

    fn only(&self, files: &[usize]) -> Box<dyn OpenRecords> {
        Box::new(Files(Self { chosen: Some(files.into()), sources: Default::default(), ..self.clone() }))
    }
}

// Tables store these hashes for good, so what goes into them must never change.

fn stamp(file: &Listed) -> Result<u64> {
    let (size, version) = match &file.origin {
        Origin::File(stamp) => (stamp.size(), stamp.written().to_string()),
        Origin::Object(object) => (object.size(), object.version()),
        Origin::Stream => {
            let why = format!("--new-files needs files that it can know again, and {} is a stream", shown(&file.path));
            return Err(Error::config(why).advise("Save it to a file, or give the load a --load-id"));
        }
    };
    Ok(XxHash3_64::oneshot(format!("{size} {version}").as_bytes()))
}

fn digest(file: &Listed) -> Result<u64> {
    let Origin::File(listed) = file.origin else { return stamp(file) };
    let hash = Cursor::in_file(&file.path, listed).and_then(|cursor| {
        let (mut bytes, mut hasher) = (BufReader::with_capacity(BUFFER_BYTES, cursor), XxHash3_64::new());
        while let piece @ [_, ..] = bytes.fill_buf()? {
            hasher.write(piece);
            let length = piece.len();
            bytes.consume(length);
        }
        Ok(hasher.finish())
    });
    hash.map_err(|error| unreadable(&file.path, error))
}
