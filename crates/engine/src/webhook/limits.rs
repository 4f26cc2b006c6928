//! Limits on deliveries in flight. They are nested, so that a slow receiver or caller uses up only
//! its own share.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use url::{Position, Url};

use crate::Owner;

/// The limit on all deliveries. Each takes a file descriptor, and the listener needs some too.
const MAX_DELIVERIES: usize = 8192;

#[derive(Clone, PartialEq, Eq, Hash)]
enum LimitKey {
    Receiver(Owner, String),
    OwnerAtHost(Owner, String),
    Host(String),
    Owner(Owner),
    All,
}

#[derive(Default)]
pub(crate) struct DeliveryLimits {
    per_host: AtomicUsize,
    semaphores: Mutex<HashMap<LimitKey, Weak<Semaphore>>>,
}

/// The semaphores that one webhook must acquire, narrowest first. A sender therefore never waits
/// for a narrow one while it holds a wider one.
pub(super) struct DeliverySemaphores([Arc<Semaphore>; 5]);

impl DeliveryLimits {
    /// Sets the limit for the senders that start from now on.
    pub(crate) fn resize(&self, per_host: usize) {
        let per_host = per_host.clamp(1, MAX_DELIVERIES);
        if self.per_host.swap(per_host, Relaxed) != per_host {
            self.semaphores.lock().retain(|key, _| *key == LimitKey::All);
        }
    }

    pub(super) fn semaphores(&self, owner: &Owner, url: &Url) -> DeliverySemaphores {
        let (mut semaphores, per_host) = (self.semaphores.lock(), self.per_host.load(Relaxed));
        if semaphores.len() == semaphores.capacity() {
            semaphores.retain(|_, semaphore| semaphore.strong_count() > 0);
            let room = semaphores.len();
            semaphores.reserve(room);
        }
        let receiver = LimitKey::Receiver(owner.clone(), url[..Position::AfterPath].to_owned());
        let host = &url[Position::BeforeHost..Position::AfterPort];
        let limits = [
            (receiver, per_host.div_ceil(4)),
            (LimitKey::OwnerAtHost(owner.clone(), host.to_owned()), per_host.div_ceil(2)),
            (LimitKey::Host(host.to_owned()), per_host),
            (LimitKey::Owner(owner.clone()), per_host * 8),
            (LimitKey::All, MAX_DELIVERIES),
        ];
        DeliverySemaphores(limits.map(|(key, permits)| {
            let slot = semaphores.entry(key).or_default();
            slot.upgrade().unwrap_or_else(|| {
                let semaphore = Arc::new(Semaphore::new(permits));
                *slot = Arc::downgrade(&semaphore);
                semaphore
            })
        }))
    }
}

impl DeliverySemaphores {
    pub(super) async fn acquire(&self) -> Vec<SemaphorePermit<'_>> {
        let mut permits = Vec::new();
        for semaphore in &self.0 {
            permits.extend(semaphore.acquire().await);
        }
        permits
    }
}
