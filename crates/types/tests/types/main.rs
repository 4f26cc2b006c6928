//! The codecs, by example and by property.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod cards;
mod documents;
mod envelope;
mod numbers;
mod official;
mod proto_json;
mod protobuf;
mod traces;
mod v03;
