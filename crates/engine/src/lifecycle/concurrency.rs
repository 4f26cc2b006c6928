//! Limits on how many turns, streams or webhooks each caller, and all callers together, hold at
//! once.

use std::sync::Arc;
use std::time::Duration;

use duta_types::{Error, ErrorKind};
use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};

use crate::Owner;

const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
struct PermitCounts {
    by_owner: HashMap<Owner, usize>,
    total: usize,
    /// The limits on one caller, and on all callers together.
    limits: (usize, usize),
}

pub(crate) struct ConcurrencyLimit {
    what: &'static str,
    /// The key under `[limits]` of the limit on one caller.
    key: &'static str,
    counts: Arc<Mutex<PermitCounts>>,
}

/// One unit of a [`ConcurrencyLimit`], given back when dropped.
pub(crate) struct ConcurrencyPermit {
    counts: Arc<Mutex<PermitCounts>>,
    owner: Owner,
}

impl ConcurrencyLimit {
    /// It gives no permit until it has been given its limits.
    pub(super) fn new(what: &'static str, key: &'static str) -> Self {
        Self { what, key, counts: Arc::default() }
    }

    /// Permits that are held stay held. Only running tasks have an `overall` limit.
    pub(super) fn set_limits(&self, per_caller: usize, overall: usize) {
        self.counts.lock().limits = (per_caller, overall);
    }

    pub(crate) fn acquire(&self, owner: &Owner) -> Result<ConcurrencyPermit, Error> {
        let (counts, what) = (self.counts.lock(), self.what);
        let (per_caller, overall) = counts.limits;
        if counts.by_owner.get(owner).copied().unwrap_or(0) >= per_caller {
            return Err(exceeded(per_caller, what, self.key));
        }
        if counts.total >= overall {
            let message =
                format!("the server is busy with {overall} {what} (limits.max_total_running)");
            return Err(Error::new(ErrorKind::Unavailable, message).with_retry_after(RETRY_AFTER));
        }
        Ok(self.take(counts, owner))
    }

    /// Takes a permit whatever the limit is, for work that has been accepted already.
    pub(crate) fn acquire_unchecked(&self, owner: &Owner) -> ConcurrencyPermit {
        self.take(self.counts.lock(), owner)
    }

    pub(super) fn total(&self) -> usize {
        self.counts.lock().total
    }

    fn take(&self, mut counts: MutexGuard<'_, PermitCounts>, owner: &Owner) -> ConcurrencyPermit {
        *counts.by_owner.entry(owner.clone()).or_default() += 1;
        counts.total += 1;
        ConcurrencyPermit { counts: Arc::clone(&self.counts), owner: owner.clone() }
    }
}

impl Drop for ConcurrencyPermit {
    fn drop(&mut self) {
        let PermitCounts { by_owner, total, .. } = &mut *self.counts.lock();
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
