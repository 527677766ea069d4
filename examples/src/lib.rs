//! A pipeline, a write strategy and serializers, built on lakeql's public interface.

pub mod formats;
pub mod orders;
pub mod spool;

#[cfg(doctest)]
mod manual {
    include!(concat!(env!("OUT_DIR"), "/manual.rs"));
}
