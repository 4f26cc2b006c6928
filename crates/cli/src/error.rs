//! The error of an operator's command.

use std::fmt::Display;

/// Why a command failed: the place, the cause and the fix, as far as they are known.
///
/// It does not implement `Display` itself, so that `?` can make one of anything that does.
pub(crate) struct CommandError {
    pub(crate) text: String,
    pub(crate) exit_code: u8,
}

impl<E: Display> From<E> for CommandError {
    fn from(error: E) -> Self {
        Self { text: error.to_string(), exit_code: 1 }
    }
}
