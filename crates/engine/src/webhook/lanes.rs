//! Caps on deliveries in flight, nested so that whoever is slow uses up only its own.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use url::{Position, Url};

use crate::Owner;

/// Each takes a file descriptor, and the listener must be left its own.
const IN_ALL: usize = 8192;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Name {
    Receiver(Owner, String),
    OwnerAtHost(Owner, String),
    Host(String),
    Owner(Owner),
    All,
}

pub(crate) struct Lanes {
    per_host: usize,
    open: Mutex<HashMap<Name, Weak<Semaphore>>>,
}

/// The lanes that one webhook passes, narrowest first. Nobody waits for one while holding a wider.
pub(super) struct Way([Arc<Semaphore>; 5]);

impl Lanes {
    pub(crate) fn new(per_host: usize) -> Self {
        Self { per_host: per_host.clamp(1, IN_ALL), open: Mutex::default() }
    }

    pub(super) fn way(&self, owner: &Owner, url: &Url) -> Way {
        let mut open = self.open.lock();
        if open.len() == open.capacity() {
            open.retain(|_, lane| lane.strong_count() > 0);
            let room = open.len();
            open.reserve(room);
        }
        let receiver = Name::Receiver(owner.clone(), url[..Position::AfterPath].to_owned());
        let host = &url[Position::BeforeHost..Position::AfterPort];
        let lanes = [
            (receiver, self.per_host.div_ceil(4)),
            (Name::OwnerAtHost(owner.clone(), host.to_owned()), self.per_host.div_ceil(2)),
            (Name::Host(host.to_owned()), self.per_host),
            (Name::Owner(owner.clone()), self.per_host * 8),
            (Name::All, IN_ALL),
        ];
        Way(lanes.map(|(name, width)| {
            let slot = open.entry(name).or_default();
            slot.upgrade().unwrap_or_else(|| {
                let lane = Arc::new(Semaphore::new(width));
                *slot = Arc::downgrade(&lane);
                lane
            })
        }))
    }
}

impl Way {
    pub(super) async fn enter(&self) -> Vec<SemaphorePermit<'_>> {
        let mut permits = Vec::new();
        for lane in &self.0 {
            permits.extend(lane.acquire().await);
        }
        permits
    }
}
