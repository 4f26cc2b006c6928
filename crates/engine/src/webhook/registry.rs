//! The webhook senders of this process. Each webhook has at most one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

type SenderMap = Arc<Mutex<HashMap<u64, SenderState>>>;

/// The running senders, by their webhooks' serials.
#[derive(Default)]
pub(crate) struct SenderRegistry(SenderMap);

struct SenderState {
    stop: CancellationToken,
    /// The webhook was found due while this sender may have been about to end.
    wanted_again: bool,
}

/// The right to be one webhook's sender, which is given up when this is dropped.
pub(super) struct SenderSlot {
    senders: Option<SenderMap>,
    serial: u64,
    stop: CancellationToken,
}

impl SenderRegistry {
    /// Reserves the slot for a new sender. If the webhook has a sender already, that sender is told
    /// to look again.
    pub(super) fn reserve(&self, serial: u64, closed: &CancellationToken) -> Option<SenderSlot> {
        match self.0.lock().entry(serial) {
            Entry::Occupied(mut sender) => {
                sender.get_mut().wanted_again = true;
                None
            }
            Entry::Vacant(slot) => {
                let stop = closed.child_token();
                slot.insert(SenderState { stop: stop.clone(), wanted_again: false });
                Some(SenderSlot { senders: Some(Arc::clone(&self.0)), serial, stop })
            }
        }
    }

    pub(super) fn serials(&self) -> Vec<u64> {
        self.0.lock().keys().copied().collect()
    }

    /// Stops the sender of a webhook that is gone, which would otherwise notice only at its next
    /// attempt.
    pub(crate) fn stop(&self, serial: u64) {
        self.0.lock().get(&serial).inspect(|sender| sender.stop.cancel());
    }
}

impl SenderSlot {
    pub(super) fn stop(&self) -> CancellationToken {
        self.stop.clone()
    }

    /// Whether the sender must look again. If not, the slot is given up under the same lock, so
    /// that no request for a sender is missed.
    pub(super) fn is_wanted_again(&mut self) -> bool {
        let Some(senders) = self.senders.take() else { return false };
        let mut all = senders.lock();
        let wanted = all.get_mut(&self.serial).map(|state| std::mem::take(&mut state.wanted_again));
        match wanted {
            Some(true) => self.senders = Some(Arc::clone(&senders)),
            _ => drop(all.remove(&self.serial)),
        }
        self.senders.is_some()
    }
}

impl Drop for SenderSlot {
    fn drop(&mut self) {
        if let Some(senders) = &self.senders {
            senders.lock().remove(&self.serial);
        }
    }
}
