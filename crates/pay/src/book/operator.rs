//! What an operator's commands change in the book, beside any server.

use duta_engine::ERASED;
use duta_engine::store::Entry;
use duta_trust::audit::Record;
use duta_types::Timestamp;

use super::{Payment, State};
use crate::PayError;

impl Payment {
    /// Reads an entry of the book.
    pub fn of(entry: &Entry) -> Result<Self, PayError> {
        let unread = |why| PayError::new(format!("cannot read {}: {why}", entry.key));
        serde_json::from_str(&entry.document).map_err(unread)
    }

    /// The entry that takes the place of the one that it was `read` from.
    pub fn replacing(&self, read: &Entry) -> Entry {
        let document = serde_json::to_string(self).expect("an entry always serialises");
        Entry { version: read.version + 1, is_open: self.state.is_open(), document, ..read.clone() }
    }

    /// Takes an operator's word for how it stands, and returns the audit record of that.
    pub fn resolve(&mut self, state: State, reference: Option<&str>) -> Result<Vec<u8>, PayError> {
        let allowed = match self.is_x402() {
            true => self.state.decisions(),
            // A purchase moves no money here, so there is only its doubt to close.
            false if self.state.is_open() => &[State::Waived],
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
        if state == State::Unpaid
            && let Some(until) = self.minable_until.filter(|until| *until > Timestamp::now())
        {
            let risk = "so its buyer could end up paying twice. Check it again after that";
            return Err(PayError::new(format!("{} can be mined until {until}, {risk}", self.id)));
        }
        let reason = match state {
            State::Unpaid => "an operator has found that it was not settled",
            _ => "by an operator's decision",
        };
        (self.state, self.reason) = (state, reason.to_owned());
        if let Some(reference) = reference {
            self.reference = format!("{reference:.200}");
        }
        Ok(self.record("ResolvePayment"))
    }

    /// Closes it if its task, which has been erased, was still attending to it. Returns the audit
    /// record of that.
    pub fn abandon(&mut self) -> Option<Vec<u8>> {
        self.state = match self.state {
            State::Accepted => State::Interrupted,
            State::Settling => State::Unconfirmed,
            _ => return None,
        };
        self.reason = "its task was erased".to_owned();
        Some(self.record("Payment"))
    }

    /// Removes all that leads to its buyer. Its id stays, so that it buys no second run.
    pub fn anonymise(&mut self) {
        (self.caller, self.payer) = (ERASED.to_owned(), ERASED.to_owned());
        self.reference.clear();
        self.reason.clear();
    }

    fn is_x402(&self) -> bool {
        self.id.starts_with("x402-")
    }

    fn record(&self, operation: &str) -> Vec<u8> {
        let record = Record {
            time: Timestamp::now(),
            caller: &self.caller,
            agent: &self.agent,
            operation,
            skill: &self.skill,
            task_id: &self.task_id,
            payment: &self.id,
            amount: &self.sum(),
            outcome: self.state.name(),
            ..Record::default()
        };
        record.line()
    }
}
