//! Keys and card signatures.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod audit;
mod cards;
mod keys;
mod vectors;
