//! A task's last commit, as it is kept for the readers that keep up.

use std::sync::Arc;

use crate::log::{Event, Events};
use crate::store::{Segment, StoreError};

/// Events that a reader has yet to pass on, with their numbers.
pub(super) type Unread = Box<dyn Iterator<Item = Result<(u64, Event), StoreError>> + Send + Sync>;

pub(super) struct Latest {
    segment: Segment,
    /// For several readers, since to copy an event costs far less than to decode it.
    decoded: Option<Arc<[(u64, Event)]>>,
}

impl Latest {
    pub(super) fn new(segment: Segment, readers: usize) -> Self {
        let decode = || Events::new(segment.clone(), 0).collect::<Result<_, _>>().ok();
        Self { decoded: (readers > 1).then(decode).flatten(), segment }
    }

    /// Its events after the one numbered `position`, unless there are others in between.
    pub(super) fn after(&self, position: u64) -> Option<Unread> {
        let seen = (position + 1).checked_sub(self.segment.first)? as usize;
        Some(match self.decoded.clone() {
            Some(all) => Box::new((seen..all.len()).map(move |at| Ok(all[at].clone()))),
            None => Box::new(Events::new(self.segment.clone(), position)),
        })
    }
}
