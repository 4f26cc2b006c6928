//! Charging for a skill with x402, and selling within a user's mandate with AP2.
//!
//! Each is an agent that wraps another. The wrapper keeps a sale's progress in its task, so that
//! the sale is resumed after a crash at any step. What must hold across tasks is kept in the
//! store's documents.

pub mod ap2;
pub mod ledger;
mod withheld;
mod wrapper_state;
pub mod x402;

pub use ap2::shop::ShopExt;

/// The evidence of AP2 purchases, for the `duta payment` command. It is kept apart from [`ap2`], which
/// is public API.
pub mod evidence {
    pub use crate::ap2::evidence::{EVIDENCE, EvidenceBundle, EvidenceFindings};
}

/// AP2 mandates for a UCP checkout, for the `ucp` source. This too is no public API.
pub mod ucp {
    pub use crate::ap2::ucp::{CheckoutMandates, MandateRefusal, Presented};
}

/// Why something could not be set up, signed or paid.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct PayError(String);

impl PayError {
    fn new(why: impl ToString) -> Self {
        Self(why.to_string())
    }
}
