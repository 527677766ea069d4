//! Object storage and the Parquet serializer for lakeql.
//!
//! [`Storage`] implements [`StorageOps`](lakeql_core::StorageOps) on S3, Azure, GCS, a local
//! folder and memory. [`ParquetSerializer`] implements [`Serializer`](lakeql_core::Serializer).
//!
//! ```
//! use lakeql_storage::{Storage, StorageOptions};
//!
//! let options = StorageOptions::new()
//!     .set("aws_access_key_id", "key")
//!     .set("aws_secret_access_key", "secret")
//!     .set("aws_endpoint", "https://127.0.0.1:9000");
//! let storage = Storage::open("s3://lake/tables", &options)?;
//! assert_eq!(storage.prefix().as_ref(), "tables");
//! # Ok::<(), lakeql_core::Error>(())
//! ```

mod cloud;
mod failure;
mod local;
mod location;
mod options;
mod parquet;
mod profile;
mod settings;
mod storage;
mod upload;

pub use object_store;

pub use crate::failure::Secrets;
pub use crate::options::{Credentials, StorageOptions};
#[doc(hidden)]
pub use crate::parquet::stored_layout;
pub use crate::parquet::{Codec, ParquetSerializer};
pub use crate::storage::Storage;
