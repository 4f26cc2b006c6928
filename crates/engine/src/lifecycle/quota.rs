//! Counts of what each caller holds at once.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use duta_types::{Error, ErrorKind};
use parking_lot::Mutex;

use crate::Owner;

type Counts = Arc<Mutex<HashMap<Owner, usize>>>;

pub(crate) struct Quota {
    what: &'static str,
    key: &'static str,
    limit: usize,
    counts: Counts,
}

/// One unit of a [`Quota`], given back when dropped.
pub(crate) struct Permit {
    counts: Counts,
    owner: Owner,
}

impl Quota {
    pub(super) fn new(what: &'static str, key: &'static str, limit: usize) -> Self {
        Self { what, key, limit, counts: Counts::default() }
    }

    pub(crate) fn acquire(&self, owner: &Owner) -> Result<Permit, Error> {
        self.take(owner, self.limit).ok_or_else(|| exceeded(self.limit, self.what, self.key))
    }

    /// Counts work that was admitted before a restart, whatever the limit is now.
    pub(crate) fn readmit(&self, owner: &Owner) -> Option<Permit> {
        self.take(owner, usize::MAX)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.counts.lock().is_empty()
    }

    pub(super) fn total(&self) -> usize {
        self.counts.lock().values().sum()
    }

    fn take(&self, owner: &Owner, limit: usize) -> Option<Permit> {
        let mut counts = self.counts.lock();
        match counts.get_mut(owner) {
            Some(count) if *count < limit => *count += 1,
            None if limit > 0 => drop(counts.insert(owner.clone(), 1)),
            _ => return None,
        }
        Some(Permit { counts: Arc::clone(&self.counts), owner: owner.clone() })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if let Entry::Occupied(mut count) = self.counts.lock().entry(self.owner.clone()) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}

pub(super) fn exceeded(limit: usize, what: &str, key: &str) -> Error {
    let message = format!("a caller may have at most {limit} {what} (limits.{key})");
    Error::new(ErrorKind::LimitExceeded, message).with_retry_after(Duration::from_secs(1))
}
