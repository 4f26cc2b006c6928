//! Counts of what each caller holds at once, and all of them together.

use std::sync::Arc;
use std::time::Duration;

use duta_types::{Error, ErrorKind};
use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};

use crate::Owner;

const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Counts {
    by_owner: HashMap<Owner, usize>,
    total: usize,
}

pub(crate) struct Quota {
    each: Bound,
    /// On all callers together.
    all: Option<Bound>,
    what: &'static str,
    counts: Arc<Mutex<Counts>>,
}

/// A limit, and its key under `[limits]`.
type Bound = (usize, &'static str);

/// One unit of a [`Quota`], given back when dropped.
pub(crate) struct Permit {
    counts: Arc<Mutex<Counts>>,
    owner: Owner,
}

impl Quota {
    pub(super) fn new(what: &'static str, key: &'static str, limit: usize) -> Self {
        Self { each: (limit, key), all: None, what, counts: Arc::default() }
    }

    pub(super) fn in_all(self, key: &'static str, limit: usize) -> Self {
        Self { all: Some((limit, key)), ..self }
    }

    pub(crate) fn acquire(&self, owner: &Owner) -> Result<Permit, Error> {
        let (counts, (limit, key), what) = (self.counts.lock(), self.each, self.what);
        if counts.by_owner.get(owner).copied().unwrap_or(0) >= limit {
            return Err(exceeded(limit, what, key));
        }
        if let Some((limit, key)) = self.all.filter(|(limit, _)| counts.total >= *limit) {
            let message = format!("the server is busy with {limit} {what} (limits.{key})");
            return Err(Error::new(ErrorKind::Unavailable, message).with_retry_after(RETRY_AFTER));
        }
        Ok(self.take(counts, owner))
    }

    /// Counts work that was admitted before a restart, whatever the limit is now.
    pub(crate) fn readmit(&self, owner: &Owner) -> Permit {
        self.take(self.counts.lock(), owner)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.total() == 0
    }

    pub(super) fn total(&self) -> usize {
        self.counts.lock().total
    }

    fn take(&self, mut counts: MutexGuard<'_, Counts>, owner: &Owner) -> Permit {
        *counts.by_owner.entry(owner.clone()).or_default() += 1;
        counts.total += 1;
        Permit { counts: Arc::clone(&self.counts), owner: owner.clone() }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let Counts { by_owner, total } = &mut *self.counts.lock();
        *total -= 1;
        match by_owner.get_mut(&self.owner) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(by_owner.remove(&self.owner)),
        }
    }
}

pub(super) fn exceeded(limit: usize, what: &str, key: &str) -> Error {
    let message = format!("a caller may have at most {limit} {what} (limits.{key})");
    Error::new(ErrorKind::LimitExceeded, message).with_retry_after(RETRY_AFTER)
}
