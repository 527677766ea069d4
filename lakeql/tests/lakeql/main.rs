//! The facade, as a pipeline uses it.
#![cfg(all(feature = "delta", feature = "iceberg", feature = "input"))]

mod connect;
mod drift;
mod second_load;
mod tables;
