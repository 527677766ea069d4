//! The Iceberg strategy and its REST client, against scripted servers and those of `scripts/servers`.

mod commits;
mod conformance;
mod foreign;
mod load_ids;
mod readers;
mod rest;
mod servers;
mod tapped;
