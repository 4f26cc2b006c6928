//! A merchant's settings.

use std::sync::Arc;
use std::time::Duration;

use duta_engine::Agent;
use duta_trust::Es256Key;

use super::{Merchant, Party, Trusted};
use crate::ledger;

/// The settings of a merchant: who sells, through which skills, and whose signatures it trusts.
#[derive(Clone, Debug)]
pub struct Shop {
    pub(super) party: Party,
    pub(super) key: Arc<Es256Key>,
    pub(super) trusted: Trusted,
    pub(super) cart: String,
    pub(super) order: String,
    pub(super) is_required: bool,
    pub(super) lifetime: Duration,
    pub(super) retention: Duration,
}

impl Shop {
    /// A call of the skill `order` is first priced by the read-only skill `cart`, and runs once
    /// there are mandates for that. `key` signs checkouts and receipts.
    pub fn new(
        party: Party,
        key: Es256Key,
        trusted: Trusted,
        cart: impl Into<String>,
        order: impl Into<String>,
    ) -> Self {
        Self {
            party,
            key: key.into(),
            trusted,
            cart: cart.into(),
            order: order.into(),
            is_required: true,
            lifetime: Duration::from_secs(30 * 60),
            retention: ledger::RETENTION,
        }
    }

    /// With `false`, only a caller who has activated the extension is asked for mandates.
    pub fn required(self, is_required: bool) -> Self {
        Self { is_required, ..self }
    }

    /// How long a checkout's price holds. By default 30 minutes.
    pub fn lifetime(self, lifetime: Duration) -> Self {
        Self { lifetime, ..self }
    }

    /// How long the evidence of a purchase is kept. By default 730 days.
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention, ..self }
    }

    /// Wraps `agent`, which must have the cart skill and the order skill.
    pub fn open(&self, agent: impl Agent) -> Merchant {
        Merchant::new(agent, self.clone())
    }
}
