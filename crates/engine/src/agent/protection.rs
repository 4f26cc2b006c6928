//! What may stop a turn whose work is being paid for.

use super::{Emission, Turn};

/// How far a turn is kept from being stopped. With any but `None`, no replica cancels its task, and
/// that lasts through pauses and restarts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protection {
    /// A cancel, its caller's deadline and `turn_timeout` all stop it.
    #[default]
    None,
    /// Only `turn_timeout` stops it, which counts from now.
    FromCaller,
    /// Nothing stops it, so it must end by itself.
    Full,
    /// The same, for a turn that only waits, for however long. A server that stops leaves it at
    /// once, and no number of restarts ends it.
    Waiting,
}

#[doc(hidden)]
impl Turn {
    /// Sets the turn's protection. It holds here at once, and on other replicas from the next
    /// [saved bookmark](Self::save_bookmark).
    pub async fn protect(&self, protection: Protection) {
        self.outbox.push(Emission::Protection(protection)).await;
    }
}
