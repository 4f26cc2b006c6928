//! Sources, configurations and the test kit, through the public API alone.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod config_file;
mod fixtures;
mod search;
mod shaping;
mod sources;
mod test_kit;
mod upstream;
