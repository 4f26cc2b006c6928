//! Closes the payment of a task that was canceled or timed out.

use duta_engine::Released;
use duta_engine::ext::*;
use duta_types::Timestamp;

use super::Sale;
use crate::ledger::{Payment, PaymentState, debt};
use crate::wrapper_state::WrapperState;
use crate::x402::Till;

impl Sale {
    pub(in crate::x402) async fn close(&self, task: &Released, till: &Till) {
        let (documents, Some(id)) = (task.documents(), self.payment_id()) else { return };
        let Some(payment) = Payment::read(documents, &id).await else { return };
        // A turn that ends drops its bookmark, so the task was waiting for its buyer.
        let was_waiting = Self::read(task.bookmark()).is_none();
        let (state, why) = match payment.state {
            PaymentState::Paid => {
                (PaymentState::Undelivered, "the task ended after it was paid for, with no result")
            }
            PaymentState::Settling => {
                (PaymentState::Unconfirmed, "the task ended while it was being settled")
            }
            PaymentState::Accepted if was_waiting && self.owed.is_some() => {
                debt::record_address_debt(documents, &id, Timestamp::now().after(till.retention))
                    .await;
                (PaymentState::Unpaid, "the work began, and its question was never answered")
            }
            PaymentState::Accepted => {
                (PaymentState::Interrupted, "the task ended before its work did")
            }
            _ => return,
        };
        Payment::advance(documents, &id, state, "", why).await;
    }
}
