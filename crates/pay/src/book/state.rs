//! How a payment stands, and what may follow what.

use serde::{Deserialize, Serialize};

/// How a payment stands. It is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// It is accepted, and the work is being done.
    Accepted,
    /// The facilitator has been asked to settle it, and has not said how that went.
    Settling,
    /// It is settled.
    Paid,
    /// The order was placed.
    Ordered,
    /// The work failed or never began, and nothing was charged.
    Void,
    /// The work was cut short, and may have had its effects. Nothing was charged.
    Interrupted,
    /// The work was done, and the payment was not settled.
    Unpaid,
    /// The same, and the task was then paid for with another.
    Replaced,
    /// Only the chain can tell whether it was settled.
    Unconfirmed,
    /// It was settled before its work ended, and the work then gave no result.
    Undelivered,
    /// An operator has closed it, and nobody owes anything.
    Waived,
    /// An operator has paid it back.
    Refunded,
}

impl State {
    /// As it is stored.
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

    /// Whether an operator should look at it.
    pub fn is_open(self) -> bool {
        use State::*;
        matches!(self, Settling | Interrupted | Unpaid | Unconfirmed | Undelivered)
    }

    /// Whether a sale may move it on to `next`. A sale undoes neither a transfer nor a decision.
    pub(super) fn may_become(self, next: Self) -> bool {
        match self {
            Self::Paid => next == Self::Undelivered,
            Self::Waived => next == Self::Paid,
            Self::Undelivered | Self::Refunded | Self::Replaced => false,
            Self::Void => next != Self::Replaced,
            _ => next != self,
        }
    }

    /// What an operator may decide of an x402 payment that stands so.
    pub(super) fn decisions(self) -> &'static [Self] {
        match self {
            Self::Unconfirmed => &[Self::Paid, Self::Unpaid, Self::Waived],
            Self::Settling | Self::Interrupted | Self::Unpaid => &[Self::Paid, Self::Waived],
            Self::Undelivered | Self::Paid => &[Self::Refunded, Self::Waived],
            _ => &[],
        }
    }
}
