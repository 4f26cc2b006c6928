//! The error of an operator's command.

/// Why a command failed: the place, the cause and the fix, as far as they are known.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub(crate) struct CommandError {
    pub(crate) text: String,
    pub(crate) exit_code: u8,
}

impl CommandError {
    pub(crate) fn with_exit_code(self, exit_code: u8) -> Self {
        Self { exit_code, ..self }
    }
}

impl From<String> for CommandError {
    fn from(text: String) -> Self {
        Self { text, exit_code: 1 }
    }
}

impl From<&str> for CommandError {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<duta::ServerError> for CommandError {
    fn from(error: duta::ServerError) -> Self {
        error.to_string().into()
    }
}

impl From<duta::ConfigError> for CommandError {
    fn from(error: duta::ConfigError) -> Self {
        error.to_string().into()
    }
}
