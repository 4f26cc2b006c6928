//! The operator's secrets: telling them from other settings, and hiding them in what a source says.

mod classify;
mod redactor;

pub use classify::Secrets;
pub use redactor::{HIDDEN, Redactor};
