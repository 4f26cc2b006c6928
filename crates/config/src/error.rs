//! The one error of this crate.

/// Why a configuration cannot be used. The text gives the line, the cause and the fix, as far as
/// they are known, and quotes no secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

impl From<String> for ConfigError {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&str> for ConfigError {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}
