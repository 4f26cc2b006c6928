//! The changes that an operator's commands make to the ledger, whether or not a server is running.

use duta_engine::ERASED;
use duta_engine::store::StoredDocument;
use duta_trust::audit::AuditRecord;
use duta_types::Timestamp;

use super::{Payment, PaymentState};
use crate::PayError;

impl Payment {
    /// Reads a payment from its stored document.
    pub fn of(stored: &StoredDocument) -> Result<Self, PayError> {
        let unread = |why| PayError::new(format!("cannot read {}: {why}", stored.key));
        serde_json::from_str(&stored.json).map_err(unread)
    }

    /// The next version of the document `read`, holding this payment.
    pub fn replacing(&self, read: &StoredDocument) -> StoredDocument {
        let json = serde_json::to_string(self).expect("a document always serialises");
        let (version, is_open) = (read.version + 1, self.state.is_open());
        StoredDocument { version, is_open, json, ..read.clone() }
    }

    /// Sets the state that an operator has decided on, and returns the audit record of that
    /// decision.
    pub fn resolve(
        &mut self,
        state: PaymentState,
        reference: Option<&str>,
    ) -> Result<Vec<u8>, PayError> {
        let allowed = match self.is_x402() {
            true => self.state.decisions(),
            // Duta moves no money for a purchase, so an operator can only close one whose outcome
            // is unknown.
            false if self.state.is_open() => &[PaymentState::Waived],
            false => &[],
        };
        if !allowed.contains(&state) {
            let names = Vec::from_iter(allowed.iter().map(|it| it.name())).join(" or ");
            let way = match allowed {
                [] => "there is nothing to decide".to_owned(),
                _ => format!("it can only become {names}"),
            };
            return Err(PayError::new(format!("{} is {}, so {way}", self.id, self.state.name())));
        }
        if state == PaymentState::Unpaid
            && let Some(until) = self.minable_until.filter(|until| *until > Timestamp::now())
        {
            let risk = "so its buyer could end up paying twice. Check it again after that";
            return Err(PayError::new(format!("{} can be mined until {until}, {risk}", self.id)));
        }
        let reason = match state {
            PaymentState::Unpaid => "an operator has found that it was not settled",
            _ => "by an operator's decision",
        };
        (self.state, self.reason) = (state, reason.to_owned());
        if let Some(reference) = reference {
            self.reference = format!("{reference:.200}");
        }
        Ok(self.record("ResolvePayment"))
    }

    /// Closes a payment that was still in progress when its task was erased, and returns the audit
    /// record of that.
    pub fn abandon(&mut self) -> Option<Vec<u8>> {
        self.state = match self.state {
            PaymentState::Accepted => PaymentState::Interrupted,
            PaymentState::Settling => PaymentState::Unconfirmed,
            _ => return None,
        };
        self.reason = "its task was erased".to_owned();
        Some(self.record("Payment"))
    }

    /// Removes everything that identifies the buyer. The id stays, so that the payment cannot buy a
    /// second run.
    pub fn anonymise(&mut self) {
        (self.caller, self.payer) = (ERASED.to_owned(), ERASED.to_owned());
        self.reference.clear();
        self.reason.clear();
    }

    fn is_x402(&self) -> bool {
        self.id.starts_with("x402-")
    }

    fn record(&self, operation: &str) -> Vec<u8> {
        let record = AuditRecord {
            time: Timestamp::now(),
            caller: &self.caller,
            agent: &self.agent,
            operation,
            skill: &self.skill,
            task_id: &self.task_id,
            payment: &self.id,
            amount: &self.sum(),
            outcome: self.state.name(),
            ..AuditRecord::default()
        };
        record.line()
    }
}
