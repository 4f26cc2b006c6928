//! The codecs, by example and by property.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod cards;
mod documents;
mod envelope;
mod lenient;
mod numbers;
mod official;
mod proto_json;
mod protobuf;
mod surrogates;
mod traces;
mod v03;
