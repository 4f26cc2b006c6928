//! The senders in this process: at most one for each webhook.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

type Posts = Arc<Mutex<HashMap<u64, State>>>;

/// By their webhooks' serials.
#[derive(Default)]
pub(crate) struct Senders(Posts);

struct State {
    stop: CancellationToken,
    /// The webhook was found due while this sender may have been about to end.
    wanted_again: bool,
}

/// The place of one webhook's sender, given up when dropped.
pub(super) struct Post {
    posts: Option<Posts>,
    serial: u64,
    stop: CancellationToken,
}

impl Senders {
    /// The place for a new sender. If there is one already, it is told to look again.
    pub(super) fn enlist(&self, serial: u64, closed: &CancellationToken) -> Option<Post> {
        match self.0.lock().entry(serial) {
            Entry::Occupied(mut sender) => {
                sender.get_mut().wanted_again = true;
                None
            }
            Entry::Vacant(place) => {
                let stop = closed.child_token();
                place.insert(State { stop: stop.clone(), wanted_again: false });
                Some(Post { posts: Some(Arc::clone(&self.0)), serial, stop })
            }
        }
    }

    pub(super) fn serials(&self) -> Vec<u64> {
        self.0.lock().keys().copied().collect()
    }

    /// Ends the sender of a webhook that is gone, which would else notice only at its next try.
    pub(crate) fn stop(&self, serial: u64) {
        self.0.lock().get(&serial).inspect(|sender| sender.stop.cancel());
    }
}

impl Post {
    pub(super) fn stop(&self) -> CancellationToken {
        self.stop.clone()
    }

    /// If not, the place is given up in the same step, so that no call for a sender falls between.
    pub(super) fn is_wanted_again(&mut self) -> bool {
        let Some(posts) = self.posts.take() else { return false };
        let mut all = posts.lock();
        let wanted = all.get_mut(&self.serial).map(|state| std::mem::take(&mut state.wanted_again));
        match wanted {
            Some(true) => self.posts = Some(Arc::clone(&posts)),
            _ => drop(all.remove(&self.serial)),
        }
        self.posts.is_some()
    }
}

impl Drop for Post {
    fn drop(&mut self) {
        if let Some(posts) = &self.posts {
            posts.lock().remove(&self.serial);
        }
    }
}
