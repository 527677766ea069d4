//! The REST client: against a scripted server, and in `served` against Iceberg's own.

mod outcomes;
mod protocol;
mod scripted;
mod served;
mod signing_in;
mod vending;
