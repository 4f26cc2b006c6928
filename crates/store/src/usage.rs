//! What one batch adds to the stored tallies of bytes.
//!
//! There is a tally for each owner, and one for each kind of owner, so that no total needs a scan.

use std::collections::BTreeMap;

use duta_engine::Owner;
use duta_engine::store::{StoreUsage, TaskWrite};

/// The names of the two totals. No owner can have either name.
pub(crate) const ALL_NAMED: &str = "all named";
pub(crate) const ALL_ANONYMOUS: &str = "all anonymous";

/// The changes are kept in order of name, so that transactions lock the tallies in one order.
#[derive(Default)]
pub(crate) struct UsageChanges(BTreeMap<Box<str>, i64>);

impl UsageChanges {
    /// Counts `write` for `owner`. `stored_notes` is the size of the notes that it replaces, if its
    /// task is not new.
    pub(crate) fn add_write(
        &mut self,
        owner: &Owner,
        write: &TaskWrite,
        stored_notes: Option<i64>,
    ) {
        let head = match stored_notes {
            Some(stored) => write.head.notes.len() as i64 - stored,
            None => write.head.size() as i64,
        };
        self.add(owner, head + write.log_size() as i64);
    }

    pub(crate) fn add(&mut self, owner: &Owner, bytes: i64) {
        for name in [owner.as_str(), if owner.is_anonymous() { ALL_ANONYMOUS } else { ALL_NAMED }] {
            match self.0.get_mut(name) {
                Some(change) => *change += bytes,
                None => drop(self.0.insert(name.into(), bytes)),
            }
        }
    }

    /// Each tally that the batch changes, with its net change.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, i64)> + Clone {
        self.0.iter().map(|(name, change)| (&**name, *change)).filter(|(_, change)| *change != 0)
    }
}

/// The names of the tallies to read for the usage of `owners`.
pub(crate) fn names(owners: &[Owner]) -> impl Iterator<Item = &str> {
    owners.iter().map(Owner::as_str).chain([ALL_NAMED, ALL_ANONYMOUS])
}

/// Sorts tallies, given by name, into the totals and those of single owners.
pub(crate) fn of_tallies(tallies: Vec<(String, i64)>) -> StoreUsage {
    let mut usage = StoreUsage::default();
    for (name, bytes) in tallies.into_iter().filter(|(_, bytes)| *bytes > 0) {
        match (&*name, bytes.cast_unsigned()) {
            (ALL_NAMED, bytes) => usage.named = bytes,
            (ALL_ANONYMOUS, bytes) => usage.anonymous = bytes,
            (name, bytes) => usage.owners.push((Owner::from_stored(name), bytes)),
        }
    }
    usage
}
