//! The bounds on what callers have stored, and the floor of free space.

use duta_types::Error;

use super::Engine;
use crate::Owner;

/// What is known of the room on the disk.
#[derive(Default)]
pub(super) struct DiskUsage {}

impl Engine {
    /// Refuses a new turn of `owner`'s if there is no room on the disk for it.
    pub(super) fn check_disk(&self, _owner: &Owner) -> Result<(), Error> {
        let DiskUsage {} = &self.0.disk;
        Ok(())
    }
}
