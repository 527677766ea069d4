//! Tests of the example strategy and serializers, and of a built-in strategy against mocks.

mod mocks;
mod spool;
