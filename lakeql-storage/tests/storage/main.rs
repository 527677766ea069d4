//! The storage back ends and the Parquet serializer, through their public API.

mod azure;
mod objects;
mod opening;
mod parquet_files;
mod parquet_metadata;
mod profiles;
mod s3;
