//! Documents are loaded from real files and servers, and operations call a real server on loopback.

#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod bodies;
mod charsets;
mod credentials;
mod documents;
mod mock;
mod names;
mod paging;
mod parameters;
mod paths;
mod references;
mod replies;
mod schemas;
mod servers;
mod subtypes;
mod version_3_2;
