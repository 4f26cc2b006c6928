//! The states of a payment, and the transitions between them.

use serde::{Deserialize, Serialize};

/// The state of a payment. It is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PaymentState {
    /// The payment is accepted, and the work is being done.
    Accepted,
    /// The facilitator has been asked to settle the payment, or a UCP merchant to complete its checkout,
    /// and has not said how that went.
    Settling,
    /// The payment is settled.
    Paid,
    /// The order was placed.
    Ordered,
    /// The work failed or never began, and nothing was charged.
    Void,
    /// The work was cut short, and may have had its effects. Nothing was charged.
    Interrupted,
    /// The work was done, and the payment was not settled.
    Unpaid,
    /// The payment was not settled, and the task was then paid for with another payment.
    Replaced,
    /// Only the chain can tell whether the payment was settled.
    Unconfirmed,
    /// The payment was settled before its work ended, and the work then gave no result.
    Undelivered,
    /// An operator has closed the payment, and nobody owes anything.
    Waived,
    /// An operator has paid the money back.
    Refunded,
}

impl PaymentState {
    /// The state's name, as it is stored.
    pub fn name(self) -> &'static str {
        match self {
            Self::Accepted => "accepted",
            Self::Settling => "settling",
            Self::Paid => "paid",
            Self::Ordered => "ordered",
            Self::Void => "void",
            Self::Interrupted => "interrupted",
            Self::Unpaid => "unpaid",
            Self::Replaced => "replaced",
            Self::Unconfirmed => "unconfirmed",
            Self::Undelivered => "undelivered",
            Self::Waived => "waived",
            Self::Refunded => "refunded",
        }
    }

    /// Whether an operator should look at a payment in this state.
    pub fn is_open(self) -> bool {
        use PaymentState::*;
        matches!(self, Settling | Interrupted | Unpaid | Unconfirmed | Undelivered)
    }

    /// Whether a sale may move a payment to `next`. A sale never undoes a transfer or an operator's
    /// decision.
    pub(super) fn may_become(self, next: Self) -> bool {
        match self {
            Self::Paid => next == Self::Undelivered,
            Self::Waived => next == Self::Paid,
            Self::Undelivered | Self::Refunded | Self::Replaced => false,
            Self::Void => next != Self::Replaced,
            _ => next != self,
        }
    }

    /// The states that an operator may move an x402 payment to, from this state.
    pub(super) fn decisions(self) -> &'static [Self] {
        match self {
            Self::Unconfirmed => &[Self::Paid, Self::Unpaid, Self::Waived],
            Self::Settling | Self::Interrupted | Self::Unpaid => &[Self::Paid, Self::Waived],
            Self::Undelivered | Self::Paid => &[Self::Refunded, Self::Waived],
            _ => &[],
        }
    }
}
