//! A task's last commit, as it is kept for the readers that keep up.

use std::sync::Arc;

use crate::log::{LogEvent, LogEvents};
use crate::store::{Segment, StoreError};

/// Events that a reader has yet to pass on, with their numbers.
pub(super) type UnreadEvents =
    Box<dyn Iterator<Item = Result<(u64, LogEvent), StoreError>> + Send + Sync>;

pub(super) struct LatestCommit {
    segment: Segment,
    /// The events are decoded once if there are several readers, since a copy costs far less than
    /// decoding.
    decoded: Option<Arc<[(u64, LogEvent)]>>,
}

impl LatestCommit {
    pub(super) fn new(segment: Segment, readers: usize) -> Self {
        let decode = || LogEvents::new(segment.clone(), 0).collect::<Result<_, _>>().ok();
        Self { decoded: (readers > 1).then(decode).flatten(), segment }
    }

    /// The commit's events after the one numbered `position`, or `None` if an earlier commit lies
    /// between.
    pub(super) fn after(&self, position: u64) -> Option<UnreadEvents> {
        let seen = (position + 1).checked_sub(self.segment.first)? as usize;
        Some(match self.decoded.clone() {
            Some(all) => Box::new((seen..all.len()).map(move |at| Ok(all[at].clone()))),
            None => Box::new(LogEvents::new(self.segment.clone(), position)),
        })
    }
}
