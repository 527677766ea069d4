//! The local file system as an object store whose writes are durable.
//!
//! `object_store`'s own never syncs, and stages files under names that Hive would read, so it
//! serves only the reads.

mod file;

use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, fs};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, future};
use lakeql_core::adapter::blocking;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyMode, CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMode,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, RenameOptions, RenameTargetMode, Result, UploadPart,
};

use self::file::UnfinishedFile;

const DELETES_AT_ONCE: usize = 16;
const WRITTEN: PutResult = PutResult { e_tag: None, version: None };

/// Paths run from the root of the file system. Folders below `base` go when they become empty.
#[derive(Debug, Clone)]
pub(crate) struct DurableFolder {
    files: LocalFileSystem,
    base: Arc<std::path::Path>,
}

impl DurableFolder {
    pub fn new(base: &std::path::Path) -> Self {
        Self { files: LocalFileSystem::new(), base: base.into() }
    }

    fn locate(&self, path: &Path) -> Result<(PathBuf, Arc<std::path::Path>)> {
        Ok((self.files.path_to_filesystem(path)?, Arc::clone(&self.base)))
    }

    /// A file that is being written is not listed. One whose writer died is, so that clean-up finds it.
    fn is_listed(&self, object: &ObjectMeta) -> bool {
        !object.location.filename().is_some_and(file::is_unfinished)
            || self.files.path_to_filesystem(&object.location).is_ok_and(|path| file::is_abandoned(&path))
    }

    fn listed(&self, objects: BoxStream<'static, Result<ObjectMeta>>) -> BoxStream<'static, Result<ObjectMeta>> {
        let folder = self.clone();
        objects.try_filter(move |object| future::ready(folder.is_listed(object))).boxed()
    }
}

/// Does the work off the runtime, if there is one, and words its failure as the store's.
async fn on_disk<T: Send + 'static>(path: &Path, work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T> {
    let result = match tokio::runtime::Handle::try_current() {
        Ok(_) => blocking(work).await.unwrap_or_else(|error| Err(io::Error::other(error))),
        Err(_) => work(),
    };
    result.map_err(|error| match error.kind() {
        ErrorKind::NotFound => Error::NotFound { path: path.to_string(), source: error.into() },
        ErrorKind::AlreadyExists => Error::AlreadyExists { path: path.to_string(), source: error.into() },
        _ => Error::Generic { store: "file", source: error.into() },
    })
}

fn write_payload(mut file: &fs::File, payload: &PutPayload) -> io::Result<()> {
    payload.iter().try_for_each(|bytes| file.write_all(bytes))
}

#[async_trait]
impl ObjectStore for DurableFolder {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let replace = match options.mode {
            PutMode::Overwrite => true,
            PutMode::Create => false,
            PutMode::Update(_) => {
                return Err(Error::NotImplemented {
                    operation: "a conditional update".into(),
                    implementer: self.to_string(),
                });
            }
        };
        let (target, base) = self.locate(path)?;
        on_disk(path, move || {
            let unfinished = UnfinishedFile::create(target, base)?;
            write_payload(&unfinished.file, &payload)?;
            unfinished.publish(replace).map(|()| WRITTEN)
        })
        .await
    }

    async fn put_multipart_opts(&self, path: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        let (target, base) = self.locate(path)?;
        let file = on_disk(path, move || UnfinishedFile::create(target, base)).await?;
        Ok(Box::new(FileUpload { path: path.clone(), file: Arc::new(Mutex::new(Some(file))), length: 0 }))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.files.get_opts(path, options).await
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.files.get_ranges(path, ranges).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let folder = self.clone();
        let delete = move |path: Result<Path>| {
            let folder = folder.clone();
            async move {
                let path = path?;
                let (target, base) = folder.locate(&path)?;
                on_disk(&path, move || file::delete(&target, &base)).await.map(|()| path)
            }
        };
        paths.map(delete).buffered(DELETES_AT_ONCE).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.listed(self.files.list(prefix))
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        self.listed(self.files.list_with_offset(prefix, offset))
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let mut level = self.files.list_with_delimiter(prefix).await?;
        level.objects.retain(|object| self.is_listed(object));
        Ok(level)
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        let (source, (target, base)) = (self.files.path_to_filesystem(from)?, self.locate(to)?);
        let mut source = on_disk(from, move || fs::File::open(source)).await?;
        on_disk(to, move || {
            let mut unfinished = UnfinishedFile::create(target, base)?;
            io::copy(&mut source, &mut unfinished.file)?;
            unfinished.publish(matches!(options.mode, CopyMode::Overwrite))
        })
        .await
    }

    async fn rename_opts(&self, from: &Path, to: &Path, options: RenameOptions) -> Result<()> {
        let (source, (target, base)) = (self.files.path_to_filesystem(from)?, self.locate(to)?);
        let replace = matches!(options.target_mode, RenameTargetMode::Overwrite);
        on_disk(to, move || file::rename(&source, &target, replace, &base)).await
    }
}

impl fmt::Display for DurableFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DurableFolder({})", self.base.display())
    }
}

#[derive(Debug)]
struct FileUpload {
    path: Path,
    /// `None` once completed or aborted.
    file: Arc<Mutex<Option<UnfinishedFile>>>,
    length: u64,
}

impl FileUpload {
    fn with_file(
        &self,
        work: impl FnOnce(&mut Option<UnfinishedFile>) -> io::Result<()> + Send + 'static,
    ) -> UploadPart {
        let (path, file) = (self.path.clone(), Arc::clone(&self.file));
        async move { on_disk(&path, move || work(&mut file.lock().unwrap_or_else(PoisonError::into_inner))).await }
            .boxed()
    }
}

fn ended() -> io::Error {
    io::Error::other("the upload has ended")
}

#[async_trait]
impl MultipartUpload for FileUpload {
    fn put_part(&mut self, payload: PutPayload) -> UploadPart {
        let offset = self.length;
        self.length += payload.content_length() as u64;
        self.with_file(move |unfinished| {
            let file = &mut unfinished.as_mut().ok_or_else(ended)?.file;
            file.seek(SeekFrom::Start(offset))?;
            write_payload(file, &payload)?;
            // The disk then works while later parts are encoded, not after the last.
            file.sync_data()
        })
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.with_file(|unfinished| unfinished.take().ok_or_else(ended)?.publish(true)).await.map(|()| WRITTEN)
    }

    async fn abort(&mut self) -> Result<()> {
        self.with_file(|unfinished| {
            *unfinished = None;
            Ok(())
        })
        .await
    }
}
