//! What becomes of a payment whose task is ended for it, by a cancel or a timeout.

use duta_engine::Released;
use duta_types::Timestamp;

use super::Sale;
use crate::book::{Payment, State, debt};
use crate::note::Note;
use crate::x402::Till;

impl Sale {
    pub(in crate::x402) async fn close(&self, task: &Released, till: &Till) {
        let (Some(books), Some(id)) = (task.books(), self.payment_id()) else { return };
        let Some(entry) = Payment::read(books, &id).await else { return };
        // A turn that ends drops its bookmark, so the task was waiting for its buyer.
        let was_waiting = Self::read(task.bookmark()).is_none();
        let (state, why) = match entry.state {
            State::Paid => {
                (State::Undelivered, "the task ended after it was paid for, with no result")
            }
            State::Settling => (State::Unconfirmed, "the task ended while it was being settled"),
            State::Accepted if was_waiting && self.owed.is_some() => {
                debt::note_address(books, &id, Timestamp::now().after(till.retention)).await;
                (State::Unpaid, "the work began, and its question was never answered")
            }
            State::Accepted => (State::Interrupted, "the task ended before its work did"),
            _ => return,
        };
        Payment::advance(books, &id, state, "", why).await;
    }
}
