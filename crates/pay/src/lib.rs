//! Charging for a skill with x402, and selling within a user's mandate with AP2.
//!
//! Each is an agent that wraps another. It keeps a sale's progress in its task, so that a kill at any
//! step is resumed, and keeps what must hold across tasks in the store's entries.

pub mod ap2;
#[doc(hidden)]
pub mod book;
mod note;
pub mod x402;

/// Why something could not be set up, signed or paid.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct PayError(String);

impl PayError {
    fn new(why: impl Into<String>) -> Self {
        Self(why.into())
    }
}
