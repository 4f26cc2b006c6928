//! The operator's secrets: telling them from other settings, and hiding them in what a source says.

mod classify;
mod form;
mod redactor;
mod unnamed;

pub use classify::Secrets;
pub use redactor::{HIDDEN, Redactor};
