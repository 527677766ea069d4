//! The facade, as a pipeline uses it.
#![cfg(all(feature = "delta", feature = "iceberg", feature = "input"))]

mod connect;
mod cursor;
mod drift;
mod restore;
mod rows;
mod second_load;
mod tables;
