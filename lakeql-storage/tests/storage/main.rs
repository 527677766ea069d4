//! The storage back ends and the Parquet serializer, through their public API.

mod objects;
mod opening;
mod parquet_files;
mod parquet_metadata;
mod s3;
