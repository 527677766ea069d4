//! The Trino adapter against a scripted server, and against the Trino and MinIO of `scripts/servers`.

mod commits;
mod conformance;
mod guarantees;
mod hive;
mod notes;
mod payloads;
mod protocol;
mod reading;
mod releases;
mod scripted;
mod servers;
mod settling;
mod signing_in;
