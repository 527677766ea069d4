//! The Iceberg strategy and its REST client, against scripted servers and those of `scripts/servers`.

mod rest;
